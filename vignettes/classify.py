# %% [markdown]
# # Train a classifier, save it, and apply it elsewhere
#
# The data are 63 small round blue cell tumours of four types (Khan et al. 2001). Every fifth one is
# set aside, to stand for samples that arrive later. The gaps stay as they are: the classifier fills
# them itself, and learns from those that go with a type.

# %%
import tempfile
from pathlib import Path

import numpy as np

import eelm_bio as eb

tumours = eb.datasets.srbct()
later = np.arange(tumours.n_obs) % 5 == 0
adata, new = tumours[~later].copy(), tumours[later].copy()

# %% [markdown]
# ## Can the types be told apart?
#
# Each tumour is called by a model that never saw it. If a patient had given several samples,
# `groups="patient"` would keep them in one fold.

# %%
eb.tl.aslfn_classify(adata, "label", n_permutations=19)
scores = adata.uns["aslfn"]["metrics"]
low, high = scores["balanced_accuracy_ci"]
print(f"Balanced accuracy {scores['balanced_accuracy']:.2f} (95% interval {low:.2f} to {high:.2f})")
print(f"Chance is {scores['chance']:.2f}; permutation p = {scores['permutation_pvalue']:.2f}")
eb.pl.confusion_matrix(adata)

# %% [markdown]
# With 19 permutations, 0.05 is the least that p can be.
#
# ## Which genes do it?
#
# A gamma of 1 means that every tumour of one type lies above every other tumour in that gene.
# `aslfn_frequency` is the share of the folds that selected the gene.

# %%
print(adata.var.nsmallest(5, "aslfn_pvalue"))
eb.pl.top_features(adata)

# %% [markdown]
# ## How few genes are enough?
#
# Each fold chooses its own ten genes, so the accuracy allows for the choice.

# %%
short = eb.tl.aslfn_classify(adata, "label", max_features=10, copy=True)
signature = short.uns["aslfn"]["signature"]
print(*signature["features"])
print(f"Two folds share {signature['stability']:.0%} of their genes")
eb.pl.signature_size(short)

# %% [markdown]
# Many genes carry the same signal, so the folds differ in their choice and still do well.
#
# ## Would another classifier do better?

# %%
table = eb.tl.compare_classifiers(adata, "label")
print(table.groupby("method", sort=False)["balanced_accuracy"].mean().round(3))

# %% [markdown]
# ## Save the model and apply it
#
# The file holds no sample's values or name. Genes are matched by name, so their order is free.

# %%
new = new[:, ::-1].copy()
with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "srbct_model.h5")
    eb.io.save_model(adata, path)
    eb.tl.aslfn_predict(new, path, explain=True)
print(new.obs[["label", "aslfn", "aslfn_confidence", "aslfn_typicality"]].round(2))
print(new.obs["aslfn_reasons"].iloc[0])

# %% [markdown]
# The confidence only says which type is nearest. A typicality below 0.05 says that the tumour is
# unlike that type too, and may be of none; one ordinary tumour in twenty is, too. The reasons are
# the genes that speak most for the call.
#
# ## Another laboratory
#
# Here we imitate one: every gene of the later tumours gets its own offset, and the values are not
# logged. The model refuses them.

# %%
other = tumours[later].copy()
other.X = np.exp(other.X + np.random.default_rng(0).normal(size=other.n_vars))
try:
    eb.tl.aslfn_predict(other, adata)
except ValueError as error:
    print(error)

# %% [markdown]
# `new_cohort=True` aligns them to the training tumours. The true types only serve to score the
# calls. `report="validation.html"` would put all of this on a page for a clinician.

# %%
eb.tl.aslfn_predict(other, adata, new_cohort=True, label_key="label", positive="EWS")
scores = other.uns["aslfn"]["metrics"]
for name in ("sensitivity", "specificity"):
    low, high = scores[f"{name}_ci"]
    print(f"EWS: {name} {scores[name]:.2f} (95% interval {low:.2f} to {high:.2f})")
eb.pl.confusion_matrix(other)

# %% [markdown]
# So few tumours leave wide intervals, however well they are called.
