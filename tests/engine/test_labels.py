from hypothesis import given, settings
from hypothesis import strategies as st

from streamclust.engine.result.labels import Claim, label_clusters
from tests.report.results import counts_of


def labels_of(*clusters, last=None, **plan):
    return label_clusters(counts_of(*clusters, **plan), last or {})


def texts(*clusters, **options):
    labels = labels_of(*clusters, **options)
    return [labels[number].text for number in sorted(labels)]


def rows(column, **counts):
    return [{column: value} for value, count in counts.items() for _ in range(count)]


def test_a_label_names_what_differs_and_not_what_all_share():
    first, second = ([{"plan": plan, "country": "NA"}] * 50 for plan in ("pro", "free"))
    assert texts(first, second) == ["plan: pro", "plan: free"]


def test_having_a_value_at_all_is_told_as_that():
    coupon = [{"shop": "a", "coupon": "x"}] * 88 + [{"shop": "a", "coupon": "y"}] * 12
    rest = [{"shop": "a"}] * 180 + [{"shop": "a", "coupon": "x"}] * 18 + coupon[-2:]
    assert texts(coupon, rest) == ["has coupon", "no coupon"]


def test_neighbouring_ranges_merge():
    groups = ([{"age": age} for age in range(*ends)] for ends in ((18, 30), (30, 45), (45, 80)))
    assert texts(*groups, edges={"age": [25, 30, 38, 45, 60]}) == [
        "age < 30",
        "age: 30–44",
        "age ≥ 45",
    ]


def test_a_few_numbers_merge_in_the_order_of_their_size():
    groups = ([{"kids": str(n)} for n in own] * 9 for own in ((0, 1), (2, 3), (9, 10, 11)))
    assert texts(*groups, few_numbers=["kids"]) == ["kids ≤ 1", "kids: 2–3", "kids ≥ 9"]


def test_no_trait_of_a_small_minority_is_named():
    baskets = [[f"thing {n}"] for n in range(90)]
    assert texts(baskets + [["caviar"]] * 10, baskets + [["beer"]] * 45) == [
        "mixed",
        "mixed; often beer",
    ]


def test_a_lack_is_a_trait_where_most_others_have_the_thing():
    own = [[f"thing {n}"] for n in range(50)]
    assert texts(own, [["milk"]] * 50) == ["no milk", "milk"]


def test_a_false_in_a_one_hot_table_is_no_item():
    goods = ("beer", "bread", "crisps", "jam", "milk", "tea")
    bought = (("beer", "crisps"), ("bread", "milk"), ("tea",), ("jam",))
    groups = ([{good: str(good in own).lower() for good in goods}] * 20 for own in bought)
    assert texts(*groups) == ["beer, crisps", "bread, milk", "tea", "jam"]


def test_two_traits_that_say_the_same_are_named_once():
    def group(city, state, sex):
        return [{"city": city, "state": state, "sex": sex}] * 20

    labels = texts(
        group("Reno", "NV", "f"), group("Salem", "OR", "f"), *[group("Waco", "TX", "m") * 3]
    )
    assert labels[:2] == ["city: Reno, sex: f", "city: Salem, sex: f"]


def test_clusters_with_the_same_best_values_get_a_further_one():
    rest = [{"a": "2", "d": "x"}, {"a": "2", "d": "y"}] * 100
    labels = texts([{"a": "1", "d": "x"}] * 9, [{"a": "1", "d": "y"}] * 9, rest)
    assert labels[:2] == ["a: 1, d: x", "a: 1, d: y"]


def test_a_lone_cluster_and_a_lone_row_have_labels():
    assert texts([{"a": "x"}] * 3) == ["all rows"]
    assert texts([{"a": "x"}], [{"a": "y"}]) == ["a: x", "a: y"]


def test_long_text_is_cut_so_as_to_leave_room_for_the_answer():
    assert (
        texts([{"a": "long\ntext " * 50}], [{"a": "y"}])[0]
        == "a: long text long text long text long t…"
    )
    question = "How satisfied were you with the following aspect of our service: price"
    assert (
        texts([{question: "very"}], [{question: "hardly"}])[1] == "How sati… service: price: hardly"
    )


def test_a_label_stays_while_it_is_true_and_no_longer():
    others = [{"plan": "free", "pay": "cash"}] * 100

    def night(pro, card):
        return [
            {"plan": "pro" if n < pro else "free", "pay": "card" if n < card else "cash"}
            for n in range(100)
        ]

    last = labels_of(night(90, 0), others)
    assert last[1].text == "plan: pro"
    assert texts(night(52, 100), others)[0] == "pay: card"
    assert texts(night(52, 100), others, last=last)[0] == "plan: pro"
    assert texts(night(48, 100), others, last=last)[0] == "pay: card"


def test_an_open_range_stays_when_its_last_value_goes():
    low, options = rows("n", **{"0": 30, "1": 30}), {"few_numbers": ["n"]}
    last = labels_of(low, rows("n", **{"2": 20, "3": 20, "9": 1}), **options)
    tonight = rows("n", **{"1": 19, "2": 1, "3": 20})
    assert texts(low, tonight, last=last, **options)[1] == last[2].text == "n ≥ 2"


ROW = st.dictionaries(st.sampled_from("abcde"), st.sampled_from("xyz"), min_size=1)
CLUSTERS = st.lists(st.lists(ROW, min_size=1, max_size=6), min_size=2, max_size=5)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(CLUSTERS, CLUSTERS)
def test_labels_differ_and_are_true_whatever_they_were_before(before, clusters):
    labels = labels_of(*clusters, last=labels_of(*before))
    assert len({label.text for label in labels.values()}) == len(clusters)
    for number, own in enumerate(clusters, 1):
        others = [row for at, each in enumerate(clusters, 1) if at != number for row in each]
        for term in labels[number].terms:

            def share(rows, term=term):
                values = [row.get(term.attribute) for row in rows]
                has, known = sum(v in term.ends for v in values), sum(map(bool, values))
                return (has, known - has, known, len(rows) - known)[term.test] / len(rows)

            assert share(own) > (0.2 if term.claim == Claim.OFTEN else 0.5)
            assert term.claim != Claim.DEFINES or share(others) < 0.5
