from hypothesis import given, settings
from hypothesis import strategies as st

from streamclust.engine.result.labels import default_labels, distinctive
from tests.report.results import profiles_of


def test_a_label_names_what_differs_and_not_what_all_share():
    young = [{"age": "18–27", "country": "NA"}] * 50
    old = [{"age": None, "country": "NA"}] * 50
    assert default_labels(profiles_of(young, old)) == {1: "age: 18–27", 2: "age: (missing)"}


def test_basket_items_stand_without_their_column():
    profiles = profiles_of([{"items": "milk"}] * 5, [{"items": "beer"}] * 5)
    assert default_labels(profiles, bare={"items"}) == {1: "milk", 2: "beer"}


def test_a_rare_accident_does_not_top_the_list():
    small = [{"plan": "pro"}] * 4 + [{"plan": "pro", "typo": "x"}]
    rest = [{"plan": "pro"}] * 4000 + [{"plan": "free"}] * 6000
    top = distinctive(profiles_of(small, rest), 1).to_pylist()[0]
    assert (top["cluster_id"], top["value"]) == (1, "pro")


def test_clusters_with_the_same_best_values_get_a_further_one():
    core = {"a": "1", "b": "1", "c": "1"}
    rest = [{"d": "x"}, {"d": "y"}] * 100
    labels = default_labels(profiles_of([core | {"d": "x"}] * 9, [core | {"d": "y"}] * 9, rest))
    assert labels[1] == "a: 1, b: 1, c: 1, d: x"
    assert labels[2] == "a: 1, b: 1, c: 1, d: y"


def test_a_lone_cluster_and_a_lone_row_have_labels():
    assert default_labels(profiles_of([{"a": "x"}] * 3)) == {1: "all rows"}
    assert default_labels(profiles_of([{"a": "x"}], [{"a": "y"}])) == {1: "a: x", 2: "a: y"}


def test_long_values_are_cut_and_kept_on_one_line():
    label = default_labels(profiles_of([{"a": "long\ntext " * 50}], [{"a": "y"}]))[1]
    assert label == "a: long text long text long text long t…"


ROW = st.dictionaries(st.sampled_from("abcde"), st.sampled_from("xyz"), min_size=1)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.lists(ROW, min_size=1, max_size=6), min_size=1, max_size=5), st.randoms())
def test_every_cluster_gets_the_same_label_in_any_row_order(clusters, random):
    profiles = profiles_of(*clusters)
    labels = default_labels(profiles)
    assert set(labels) == set(range(1, len(clusters) + 1))
    assert len(set(labels.values())) == len(labels)
    assert (
        default_labels(profiles.take(random.sample(range(len(profiles)), len(profiles)))) == labels
    )


def test_a_long_question_leaves_room_for_its_answer():
    question = "How satisfied were you with the following aspect of our service: price"
    labels = default_labels(profiles_of([{question: "very"}], [{question: "hardly"}]))
    assert labels == {1: "How sati… service: price: very", 2: "How sati… service: price: hardly"}
