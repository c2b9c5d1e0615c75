"""Prints the seconds that pfl takes for one private tree, with every layer asking the same users."""

import sys
import time

import numpy as np
from pfl.aggregate.simulate import SimulatedBackend
from pfl.data.dataset import TabularDataset
from pfl.data.federated_dataset import FederatedDataset
from pfl.data.sampling import get_user_sampler
from pfl.privacy import CentrallyAppliedPrivacyMechanism, GaussianMechanism
from pfl.tree.federated_gbdt import FederatedGBDT, GBDTAlgorithmHyperParams
from pfl.tree.gbdt_model import GBDTClassificationModelHyperParams, GBDTModelClassifier
from pfl.tree.tree_utils import Feature

rows, (depth, questions, users) = np.load(sys.argv[1]), map(int, sys.argv[2:])
X, y, user = np.nan_to_num(rows["X"]), rows["y"], rows["user"]
tables = [TabularDataset(X[user == id_], y[user == id_, None]) for id_ in np.unique(user)[:users]]
dataset = FederatedDataset(tables.__getitem__, get_user_sampler("minimize_reuse", list(range(users))))
features = [
    Feature(j, (int(low), int(high)) if whole else (low, high), int if whole else float, questions, "equidistant")
    for j, ((low, high), whole) in enumerate(zip(rows["bounds"], rows["whole"], strict=True))
]
backend = SimulatedBackend(dataset, dataset, [CentrallyAppliedPrivacyMechanism(GaussianMechanism(10.0, 0.05))])
# pfl counts the leaves as a layer.
model = GBDTModelClassifier(len(features), max_depth=depth + 1)
options = GBDTAlgorithmHyperParams(users, 0, num_trees=1, cohort_size_per_layer_modifier_fn="none")
settings = GBDTClassificationModelHyperParams(0.5)
start = time.perf_counter()
FederatedGBDT(features).run(options, backend, model, settings, settings)
print(time.perf_counter() - start)
