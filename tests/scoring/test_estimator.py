import inspect
import pickle
import subprocess
import sys
from pathlib import Path

import joblib
import polars as pl
import pyarrow as pa
import pytest
from sklearn.base import clone
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import streamclust
from streamclust import StreamClust
from tests.support import planted

FRAME = planted(400)[0].drop_columns("id").to_pandas()
ONLY_CLASSIFIERS = "the check takes whatever has predict_proba for a classifier"
UNMET = dict.fromkeys(
    ["check_estimator_sparse_array", "check_estimator_sparse_matrix"], ONLY_CLASSIFIERS
) | {
    f"check_sample_weight_equivalence_on_{kind}_data": "the plan goes by rows, and not by weights"
    for kind in ("dense", "sparse")
}


@parametrize_with_checks([StreamClust()], expected_failed_checks=lambda _: UNMET)
@pytest.mark.slow
def test_scikit_learn_s_checks(estimator, check):
    check(estimator)


def test_it_gives_the_clusters_of_cluster_numbered_from_zero():
    model = clone(StreamClust(n_clusters=4, random_state=3, exclude=["c0"]))
    labels = model.fit_predict(FRAME)
    expected = streamclust.cluster(FRAME, clusters=4, seed=3, exclude=["c0"]).labels
    assert labels.tolist() == (expected - 1).tolist() == model.predict(FRAME).tolist()
    assert model.predict_proba(FRAME).argmax(axis=1).tolist() == labels.tolist()
    assert model.predict(pl.from_pandas(FRAME)).tolist() == labels.tolist()
    with pytest.warns(UserWarning, match="feature names"):
        assert model.predict(FRAME.to_numpy()).tolist() == labels.tolist()
    unseen = FRAME[:1].map(lambda _: "new")
    assert model.predict(unseen).tolist() == [-1]
    assert model.score_samples(unseen)[0] < model.score_samples(FRAME).min()


def test_each_option_of_cluster_is_a_parameter():
    options = set(inspect.signature(streamclust.cluster).parameters)
    others = {"frame", "observer", "clusters", "seed", "edges", "sample_weight"}
    model = clone(StreamClust(threads=1))
    assert set(model.get_params()) == options - others | {"n_clusters", "random_state"}
    assert repr(model) == "StreamClust(threads=1)"
    with pytest.raises(streamclust.UsageError, match="--threads"):
        model.set_params(threads=0).fit(FRAME)
    with pytest.raises(TypeError, match="Did you mean 'threads'"):
        StreamClust(thread=1)


def test_it_can_be_made_under_a_debugger():
    def trace(frame, event, argument):
        dict(frame.f_locals)  # as a debugger reads them at each step
        return trace

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        model = StreamClust(3)
    finally:
        sys.settrace(earlier)
    assert vars(model) == vars(StreamClust(3))


@pytest.mark.filterwarnings("ignore:X has feature names")
def test_a_fit_on_a_matrix_predicts_any_frame_by_the_places_of_its_columns():
    model = StreamClust(4).fit(FRAME.to_numpy())
    for rows in (FRAME, pl.from_pandas(FRAME), pa.table(FRAME)):
        assert model.predict(rows).tolist() == model.labels_.tolist()


def test_in_a_pipeline_and_on_baskets():
    pipeline = make_pipeline(SimpleImputer(strategy="most_frequent"), StreamClust())
    assert set(pipeline.fit_predict(FRAME)) == set(pipeline.predict(FRAME)) == {0, 1, 2, 3}
    model = StreamClust(2).fit([["milk", "bread"], ["beer", "crisps"], ["bread", "milk", "jam"]])
    assert model.predict([["jam", "milk"], ["beer", "nuts"]]).tolist() == [0, 1]


def test_models_travel_to_another_process(duck):
    duck.load("t", FRAME)
    duck.run(table="t")
    models = [StreamClust().fit(FRAME), streamclust.cluster(FRAME), streamclust.load(duck.dsn)]
    expected = [model.predict(FRAME).tolist() for model in models]
    joblib.dump((models, FRAME), "models.joblib")
    Path("models.pickle").write_bytes(pickle.dumps((models, FRAME)))
    Path(duck.dsn).unlink()
    code = (
        "import joblib, pickle\n"
        "pickled = pickle.load(open('models.pickle', 'rb'))\n"
        "for models, rows in joblib.load('models.joblib'), pickled:\n"
        "    print([model.predict(rows).tolist() for model in models])"
    )
    printed = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert printed == f"{expected}\n" * 2
