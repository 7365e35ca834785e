# %% [markdown]
# # From an export to the report
#
# A core facility has a MaxQuant table and a sample sheet, and owes its client a workbook and a
# report. **The study here is made up**, so that we know which proteins really change.
#
# ## The two files
#
# Twelve mice got a vehicle, a low dose or a high dose of a drug. It raises 150 of 3,000 proteins
# and lowers 100. The samples were loaded unequally, and low values go missing.

# %%
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import eelm_bio as eb

rng, folder = np.random.default_rng(0), Path(tempfile.mkdtemp())
mice = [f"mouse{number}" for number in range(1, 13)]
sheet = pd.DataFrame({"dose": np.repeat(["vehicle", "low", "high"], 4), "sex": [*"fm"] * 6}, mice)
sheet.to_csv(folder / "sheet.csv", index_label="sample")

change = np.r_[rng.uniform(1, 5, 150), -rng.uniform(1, 5, 100), np.zeros(2750)]
logs = rng.normal(25, 2, (3000, 1)) + rng.normal(size=(3000, 12)) * rng.gamma(8, 0.04, (3000, 1))
logs += np.outer(change, np.repeat([0, 0.4, 1], 4)) + rng.normal(0, 0.4, 12)
logs += np.outer(rng.normal(0, 0.2, 3000), sheet["sex"] == "m")
detected = logs + rng.logistic(0, 0.5, logs.shape) > 23

export = pd.DataFrame(np.exp2(logs).round() * detected, columns=mice).add_prefix("LFQ intensity ")
export.insert(0, "Gene names", [f"Gene{number}" for number in export.index])
export.index = pd.Index([f"P{number:05}" for number in export.index], name="Protein IDs")
export.to_csv(folder / "proteinGroups.txt", sep="\t")

# %% [markdown]
# ## In one command
#
# ```sh
# eelm-bio test proteinGroups.txt results.xlsx --samples sheet.csv --group dose \
# --reference vehicle --covariate sex --min-valid 2 --report report.html
# ```
#
# The rest of this page does the same in Python.
#
# ## Read and filter
#
# The reader takes MaxQuant's zeros for gaps. We keep the proteins with two values in at least one
# group, so a protein that the drug switches off stays in.

# %%
adata = eb.io.read(folder / "proteinGroups.txt", sample_sheet=folder / "sheet.csv")
eb.pp.filter_missing(adata, min_valid=2, groupby="dose")

# %% [markdown]
# ## Test
#
# Nothing needs filling or normalising first. The table says what was done.

# %%
table = eb.tl.differential_test(
    adata, "dose", reference="vehicle", covariates=["sex"], report=folder / "report.html"
)
eb.io.write(table, folder / "results.xlsx", quiet=True)
print("\n".join(table.attrs["steps"]))

# %%
high = table[table["contrast"] == "high vs vehicle"].sort_values("pvalue")
print(high[["Gene names", "effect", "ci_low", "ci_high", "qvalue"]].head().round(2))
eb.pl.volcano(table, contrast="high vs vehicle")

# %% [markdown]
# Since we made the data, we can check the calls. A call with the wrong sign counts as false.
# The 5% holds on average, so one study can lie above it.

# %%
calls = high[high["qvalue"] < 0.05]
right = calls["effect"] * pd.Series(change, export.index)[calls.index] > 0
print(f"{len(calls)} calls, of which {(~right).sum()} are false.")
print(f"{calls['absent'].sum()} of them have no value at all in one of the two groups.")

# %% [markdown]
# ## Look at the samples
#
# For plots, normalise the samples and fill the gaps. The heatmap marks each filled cell.

# %%
eb.pp.normalize_samples(adata)
eb.pp.eelm_impute(adata)
eb.pl.pca(adata, color="dose")

# %%
shown = [*calls.index[:15], *calls.index[calls["absent"]][:5]]
eb.pl.heatmap(adata, shown, groupby="dose")

# %% [markdown]
# `results.xlsx` has a sheet for each contrast. `report.html` is one file that opens in any browser,
# with what was read and done, the samples' quality, the volcanoes, and every protein to look up.
# [The manual](../docs/differential.md) has the other designs.
