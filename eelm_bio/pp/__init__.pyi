from ._aggregate_features import aggregate_features as aggregate_features
from ._eelm_impute import eelm_impute as eelm_impute
from ._filter_missing import filter_missing as filter_missing
from ._match_features import match_features as match_features
from ._normalize_samples import normalize_samples as normalize_samples
