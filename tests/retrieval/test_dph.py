import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, softmax
from sklearn.datasets import load_digits
from sklearn.metrics import average_precision_score

from chmrf_pgm.retrieval import DPH
from chmrf_pgm.retrieval.dph import BINARY_PULL, dual_loss
from chmrf_pgm.retrieval.labels import attribute_table, class_numbers
from chmrf_pgm.support.errors import InputError


def people(seed, count=300):
    """Features of five people. Half smile, and a sixth wear a hat."""
    rng = np.random.default_rng(seed)
    identity = np.arange(count) % 5
    table = pd.DataFrame({"smile": rng.random(count) < 1 / 2, "hat": rng.random(count) < 1 / 6})
    signal = np.column_stack([np.eye(5)[identity], table, np.zeros((count, 9))])
    return signal + rng.normal(scale=0.15, size=signal.shape), identity, table


@pytest.fixture(scope="module")
def model():
    """Trained with no sample that has both kinds of label."""
    features, identity, table = people(0)
    table = table.astype(float)
    identity[::2], table.iloc[1::2] = -1, np.nan
    return DPH(bits=30).fit(features, identity, table)


def precision(order, relevant):
    return average_precision_score(np.asarray(relevant)[order], -np.arange(len(order)))


def test_the_loss_counts_known_labels_only():
    outputs = np.array([[1.0, -2.0], [0.5, 3.0]])
    weights = {"identity.matrix": np.eye(2), "attribute.matrix": np.eye(2)}
    weights |= {"identity.bias": np.zeros(2), "attribute.bias": np.zeros(2)}
    attributes, negative_share = np.array([[np.nan, 0], [1, np.nan]]), np.array([0.9, 0.6])
    codes = np.tanh(outputs / 2)
    by_identity = -np.log(softmax(codes[0])[1])
    by_attributes = -(0.4 * np.log(1 - expit(codes[0, 1])) + 0.9 * np.log(expit(codes[1, 0]))) / 2
    expected = by_identity + 2 * by_attributes + BINARY_PULL * (1 - codes**2).mean()
    loss = dual_loss(weights, outputs, np.array([1, -1]), attributes, negative_share, 2.0)
    assert loss == pytest.approx(expected, rel=1e-5)


def test_one_code_answers_all_three_queries(model):
    features, identity, table = people(1)
    codes = model.encode(features)
    assert (
        precision(model.search(codes, attributes={"smile": False, "hat": True}), ~table.smile & table.hat)
        > 0.85
    )
    same, toggled = [], []
    for row in range(20):
        person, smile = identity == identity[row], not table.smile[row]
        same.append(precision(model.search(codes, like=codes[row]), person))
        order = model.search(codes, like=codes[row], attributes={"smile": smile})
        toggled.append(precision(order, person & (table.smile == smile)))
    assert np.mean(same) > 0.9
    assert np.mean(toggled) > 0.85


def test_a_short_code_still_heeds_the_attribute_in_a_query_for_both():
    pixels, digit = load_digits(return_X_y=True)
    inverted, even = np.random.default_rng(2).random(len(digit)) < 0.5, np.arange(len(digit)) % 2 == 0
    images = np.where(inverted[:, None], 16 - pixels, pixels)
    model = DPH(bits=32, steps=300).fit(
        images, np.where(even, digit, -1), {"ink": np.where(even, np.nan, inverted)}
    )
    codes, right = model.encode(images), []
    for row in range(50):
        found = model.search(codes, like=codes[row], attributes={"ink": not inverted[row]}, top=10)
        right.append((digit[found] == digit[row]) & (inverted[found] != inverted[row]))
    assert np.mean(right) > 0.75


def test_attributes_are_read_from_the_codes(model):
    features, _, table = people(1, 1500)
    assert model.attribute_names == ["smile", "hat"]
    assert ((model.predict_attributes(model.encode(features)) > 0.5) == table.to_numpy()).mean() > 0.95


def test_a_search_by_person_is_by_hamming_distance(model):
    codes = model.encode(people(1)[0])
    distances = (np.unpackbits(codes, axis=1) != np.unpackbits(codes[7])).sum(axis=1)
    assert distances[model.search(codes, like=codes[7:8], top=90)].tolist() == sorted(distances)[:90]
    assert len(model.search(codes[:0], like=codes[7], attributes={"hat": True})) == 0


def test_a_saved_model_answers_alike(model, tmp_path):
    model.save(tmp_path / "model.npz")
    loaded, features = DPH.load(tmp_path / "model.npz"), people(1)[0]
    assert loaded.attribute_names == model.attribute_names
    np.testing.assert_array_equal(*(m.predict_attributes(m.encode(features)) for m in (model, loaded)))


def test_every_way_to_write_unknown():
    names = ["ann", None, "bo", np.nan, "", -1, "ann"]
    assert class_numbers(names, 7, "identities", partial=True).tolist() == [0, -1, 1, -1, -1, -1, 0]
    for table in [
        {"hat": [True, None, False]},
        np.array([[1], [np.nan], [0]]),
        pd.DataFrame({"hat": pd.array([True, pd.NA, False], dtype="boolean")}),
    ]:
        np.testing.assert_array_equal(attribute_table(table, 3)[1], [[1], [np.nan], [0]])


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"hat": [1, -1, 1]}, "'hat' is -1 for sample 1"),
        ({"pose": [None, "left", "up"]}, "'left' for sample 1"),
        ({"hat": [1, 1, None]}, "one that has not"),
        ({"hat": [1, 0]}, "needs 3 rows"),
        ({"hat": [1, 0, 1], "smile": [1]}, "must be a table"),
    ],
)
def test_bad_attributes(attributes, message):
    with pytest.raises(InputError, match=message):
        DPH().fit(np.eye(3), [0, 1, 2], attributes)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({}, "query is empty"),
        ({"attributes": {"beard": True}}, r"Choose from \['smile', 'hat'\]"),
        ({"attributes": {"hat": "no"}}, "True or False"),
        ({"attributes": ["hat"]}, "must be a dict"),
        ({"like": np.zeros((2, 4), "uint8")}, "a query is one"),
        ({"like": np.zeros(30)}, "4 bytes"),
    ],
)
def test_bad_queries(model, query, message):
    with pytest.raises(InputError, match=message):
        model.search(np.zeros((3, 4), "uint8"), **query)
