"""Fits small scikit-learn models, and exports them with skl2onnx.

`python estimators.py FOLDER` writes FOLDER/NAME/model.onnx. Beside it, answers.npz has new rows
as `X`, and then what scikit-learn makes of them, in the order of the model's outputs.
"""

import sys
from pathlib import Path

import numpy as np
from skl2onnx import to_onnx
from sklearn import base, ensemble, linear_model, neural_network, preprocessing, svm, tree
from sklearn.cluster import KMeans
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline

FITTED_ROWS, NEW_ROWS = 240, 70
random = np.random.default_rng(0)
X = random.normal(size=(FITTED_ROWS + NEW_ROWS, 6)).astype(np.float32)
X[:, 4:] = random.integers(0, 4, size=(len(X), 2))  # categories
X[-1, 5] = 7  # one that fitting never sees
GAPPY = np.where(random.random(X.shape) < 0.1, np.float32("nan"), X)

AMOUNT = X[:, 0] * X[:, 1] + 2 * X[:, 2] - X[:, 4] / 2 + random.normal(size=len(X)) / 3
AMOUNTS = np.stack([AMOUNT, X[:, 3] - AMOUNT], axis=1)
YES_NO = np.where(AMOUNT > -0.5, 5, -2)
GRADE = np.digitize(AMOUNT, [-2, -0.7, 0.7]) * 10
WORD = np.array(["bas", "élevé", 'so "so"'])[np.digitize(AMOUNT, [-1.5, 0])]
VERDICT = np.where(AMOUNT > -0.5, "fine", "fraud")

columns = make_column_transformer(
    (preprocessing.RobustScaler(), [0, 1, 2]),
    (preprocessing.Binarizer(threshold=0.3), [3]),
    (preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False), [4, 5]),
)
FEW = {"n_estimators": 12, "max_depth": 5}

# Each model, its rows and its targets.
ESTIMATORS = {
    "linear": (linear_model.LinearRegression(), X, AMOUNT),
    "ridge_two_targets": (linear_model.Ridge(), X, AMOUNTS),
    "logistic_binary": (linear_model.LogisticRegression(), X, YES_NO),
    "logistic_words": (linear_model.LogisticRegression(), X, WORD),
    "linear_svc": (svm.LinearSVC(), X, GRADE),
    "sgd": (linear_model.SGDClassifier(loss="log_loss"), X, VERDICT),
    "naive_bayes": (GaussianNB(), X, WORD),
    "mlp_words": (neural_network.MLPClassifier((16, 8), max_iter=60), X, WORD),
    "mlp_binary": (neural_network.MLPClassifier((8,), "tanh", max_iter=60), X, YES_NO),
    "mlp_regressor": (neural_network.MLPRegressor(hidden_layer_sizes=(9,), max_iter=60), X, AMOUNT),
    "svc_binary": (svm.SVC(), X, VERDICT),
    "svc_votes": (svm.SVC(kernel="poly", coef0=1), X, GRADE),
    "svc_binary_probabilities": (svm.SVC(kernel="linear", probability=True), X, YES_NO),
    "svc_probabilities": (svm.SVC(probability=True), X, WORD),
    "svr": (svm.SVR(), X, AMOUNT),
    "nu_svr": (svm.NuSVR(kernel="sigmoid", gamma=0.02), X, AMOUNT),
    "one_class_svm": (svm.OneClassSVM(nu=0.3), X, None),
    "tree": (tree.DecisionTreeClassifier(), X, WORD),
    "tree_regressor": (tree.DecisionTreeRegressor(), X, AMOUNTS),
    "forest_binary": (ensemble.RandomForestClassifier(**FEW), X, VERDICT),
    "forest": (ensemble.RandomForestClassifier(**FEW), X, GRADE),
    "extra_trees": (ensemble.ExtraTreesRegressor(**FEW), X, AMOUNT),
    "boosting_binary": (ensemble.GradientBoostingClassifier(**FEW), X, YES_NO),
    "boosting": (ensemble.GradientBoostingClassifier(**FEW), X, WORD),
    "boosting_regressor": (ensemble.GradientBoostingRegressor(**FEW), X, AMOUNT),
    "histogram_binary": (ensemble.HistGradientBoostingClassifier(max_iter=12), GAPPY, YES_NO),
    "histogram": (ensemble.HistGradientBoostingClassifier(max_iter=12), GAPPY, GRADE),
    "histogram_regressor": (ensemble.HistGradientBoostingRegressor(max_iter=12), GAPPY, AMOUNT),
    "ada_boost": (ensemble.AdaBoostClassifier(n_estimators=5), X, WORD),
    "isolation_forest": (ensemble.IsolationForest(n_estimators=3), X, None),
    "k_means": (KMeans(3), X, None),
    "pca": (make_pipeline(preprocessing.StandardScaler(), PCA(3, whiten=True)), X, None),
    "imputer": (make_pipeline(SimpleImputer(), preprocessing.MinMaxScaler()), GAPPY, None),
    "selection": (make_pipeline(preprocessing.Normalizer("l1"), SelectKBest(k=3)), X, GRADE),
    "ordinal": (preprocessing.OrdinalEncoder(), X[:-1, 4:].astype(np.int64), None),
    "columns": (make_pipeline(columns, linear_model.LogisticRegression()), X, VERDICT),
}


def answers(model, rows):
    if isinstance(model, KMeans):
        return [model.predict(rows), model.transform(rows)]
    if not hasattr(model, "predict"):
        return [model.transform(rows)]
    if base.is_regressor(model):
        return [model.predict(rows)]
    scores = model.predict_proba if hasattr(model, "predict_proba") else model.decision_function
    return [model.predict(rows), scores(rows)]


def export(folder, model, rows, targets):
    model.set_params(**{key: 0 for key in model.get_params() if key.endswith("random_state")})
    model.fit(rows[:FITTED_ROWS], None if targets is None else targets[:FITTED_ROWS])
    folder.mkdir(parents=True, exist_ok=True)
    exported = to_onnx(model, rows[:1], target_opset={"": 21, "ai.onnx.ml": 3})
    (folder / "model.onnx").write_bytes(exported.SerializeToString())
    np.savez(folder / "answers.npz", rows[FITTED_ROWS:], *answers(model, rows[FITTED_ROWS:]))


if __name__ == "__main__":
    for name, case in ESTIMATORS.items():
        export(Path(sys.argv[1]) / name, *case)
