"""The names of an imputation's slots. This imports nothing, so tables can use it too."""

DEFAULT_KEY, VALUES_KEY = "eelm", "eelm_values"
SE, N_FEATURES = "se", "n_features"  # The layers of a roll-up.
ROLL_UP = "eelm_roll_up"  # In `obsm`, which `anndata.concat` keeps: which roll-up a run is from.
# A column of `var`, where precursors are listed under several proteins and named with those.
PRECURSOR = "eelm_precursor"
# A layer of a report's precursors: true where the protein group fails its q-values.
UNCONFIRMED = "eelm_unconfirmed"
SHRUNK = "eelm_shrunk"  # A column of `var`: true if `X` itself is a roll-up's completed matrix.
# Ends the key of a replaced imputation that another matrix still needs.
EARLIER = "_earlier"
_MASK, _SD = "_mask", "_sd"


def mask_name(key: str) -> str:
    return key + _MASK


def sd_name(key: str) -> str:
    return key + _SD


def layer_names(key: str) -> tuple[str, str, str]:
    return key, mask_name(key), sd_name(key)


def count_name(key: str) -> str:
    """The column of `obs` and of `var` that counts the filled cells."""
    return f"{key}_n_filled"


def batch_key_name(key: str) -> str:
    """The column of `obs` that repeats `batch_key`, since `anndata.concat` drops `uns`."""
    return f"{key}_batch_key"


def key_of(name: str) -> str | None:
    """The key of which `name` would be the mask or the sd."""
    return next((name.removesuffix(end) for end in (_MASK, _SD) if name.endswith(end)), None)
