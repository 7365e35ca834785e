#' Fill the gaps in an omics matrix
#'
#' Fills each `NA` from the features that resemble its own, with an ensemble of extreme learning
#' machines. Observed values stay as they are, bit for bit, except after [eelmAggregate()]. The
#' result is that of `eelm_bio.pp.eelm_impute` in Python, and the options have the same names.
#'
#' A filled value is no measurement, and a test that takes it for one finds too much. The
#' Bioconductor classes therefore gain the assay `weights`, which `limma::lmFit()` reads from an
#' ExpressionSet unasked. Weights that were there already are multiplied in.
#'
#' @param x A matrix, data frame, ExpressionSet or SummarizedExperiment, with features in rows and
#'   samples in columns. The numeric columns of a data frame are samples, and the others are
#'   feature annotations, as are whole numbers beside samples that have fractions.
#' @param ... Named options:
#'   * `method`: `"auto"`, or `"paper"` for EELMimpute as published, which alone takes
#'     `subspace_size`, `n_models`, `n_hidden` and `ridge`.
#'   * `n_neighbors`: how many similar features each feature learns from.
#'   * `missing_values`: numbers that stand for a gap besides `NA`, such as `0` or `-Inf`.
#'   * `missingness`: `"auto"` fills lower or higher where the data show a detection limit;
#'     `"low"` or `"high"` says that the gaps lie below or above one, and `"random"` that they
#'     do not.
#'   * `scale`: `"auto"`, or what the values are: `"linear"` (to be modelled as they are),
#'     `"log"` (intensities to take logs of), `"counts"` or `"proportions"`.
#'   * `bounds`: `"auto"`, `NULL` or `c(low, high)`, the limits of filled values.
#'   * `max_missing`: a feature missing in more than this share of the samples stays as it is.
#'   * `rng`: the seed. R's own random numbers are neither used nor changed.
#' @param assay The name or position of the assay to use. By default `exprs`, or else the first.
#'   A mask, an sd or `weights` is never taken for the data.
#' @param batch_key The samples' batches: a column's name or a value for each sample. A feature
#'   that is absent from a whole batch is not filled low.
#' @param mask_var The features to use: a logical column's name or a logical vector. By default
#'   all but those that a logical column `decoy` or `contaminant` flags.
#' @param mask_obs The samples to use, given in the same way. The others, such as blanks, are
#'   neither learnt from nor filled.
#' @param reference A cohort in any form that `x` takes, or the path of an `.rds` file, an h5ad or
#'   a table. Each sample is then filled from this cohort alone.
#'   Its features that `x` lacks are added at the end, and filled.
#' @param features With `reference`, the names of the only features to add and fill. All others
#'   inform them.
#' @param key_added The stem of the new assays' names, in place of `eelm`.
#' @param details Whether to return a list with the bare matrices `values`, `mask`, `sd` and
#'   `weights` and the `report`, in place of an object like `x`. After [eelmAggregate()] it also has
#'   `unshrunk`, the measured values with the fills, which is the matrix to give limma.
#' @param n_jobs The number of threads. By default one for each core.
#'
#' @return An object like `x`; any kind of matrix gives an ordinary one. A matrix or data frame
#'   [remembers its fills][eelmFills]. An ExpressionSet
#'   has the completed matrix in `exprs()`, a SummarizedExperiment in the assay `eelm`. Both gain
#'   the assays `eelm_mask` (`TRUE` where filled), `eelm_sd` (a filled value's standard deviation)
#'   and `weights`, and an ExpressionSet's samples the column `eelm_n_filled`.
#'   `eelmReport()` returns the list that describes such a run: its options,
#'   estimated error and counts of cells.
#'
#' @examplesIf hasEelm() && requireNamespace("Biobase", quietly = TRUE)
#' data(sample.ExpressionSet, package = "Biobase")
#' gappy <- sample.ExpressionSet
#' Biobase::exprs(gappy)[seq(1, 13000, by = 23)] <- NA
#'
#' filled <- eelmImpute(gappy)
#' Biobase::assayDataElementNames(filled)
#' eelmReport(filled)$estimated_nrmse
#' @export
eelmImpute <- function(x, ..., assay = NULL, batch_key = NULL, mask_var = NULL, mask_obs = NULL,
                       reference = NULL, features = NULL,
                       key_added = NULL, details = FALSE, n_jobs = NULL) {
    if (!is.null(key_added) && !(is_one_text(key_added) && key_added != "weights")) {
        fail("key_added must be one name, other than \"weights\".")
    }
    if (is.character(reference) && is.null(dim(reference))) {
        reference <- absolute_path(reference, "reference")
        reference <- if (grepl("[.]rds$", tolower(reference))) readRDS(reference) else reference
    }
    file <- if (is_one_text(reference)) reference
    studies <- given(
        x = study_of(x, assay, mask_var),
        reference = if (!is.null(reference) && is.null(file)) study_of(reference, assay)
    )
    result <- call_python(
        "impute", studies,
        options = as_options(
            list(...), given(reference = file, key_added = key_added, n_jobs = n_jobs)
        ),
        annotations = as_annotations(
            batch_key = batch_key, mask_var = mask_var, mask_obs = mask_obs
        ),
        features = as_names(features),
        with_sd = isTRUE(details) || is_bioconductor(x)
    )
    if (isTRUE(details)) as_details(result, studies$x$outline) else with_imputation(x, result)
}

as_details <- function(result, outline) {
    features <- outline$feature_names
    names <- list(if (!is.null(features)) c(features, result$added), outline$sample_names)
    matrices <- lapply(result$assays[1:3], with_dimnames, names)
    names(matrices) <- c("values", "mask", "sd")
    report <- result$metadata[[names(result$assays)[1]]]
    matrices$unshrunk <- if (!is.null(result$unshrunk)) with_dimnames(result$unshrunk, names)
    c(matrices, list(weights = 1 - matrices$mask, report = report))
}

#' @rdname eelmImpute
#' @export
eelmReport <- function(x, key_added = "eelm") {
    report <- (if (is_marked(x)) marks_of(x)$metadata else metadata_of(x))[[key_added]]
    if (is.null(report)) {
        fail("This object holds no report. For a matrix or data frame, use details = TRUE.")
    }
    report
}

#' The filled cells of a matrix or data frame
#'
#' A matrix or data frame from [eelmImpute()] remembers which cells were filled, so that the other
#' functions of this package do not take them for measurements. It has the attribute `eelm_fills`,
#' and the class `eelmMatrix` or `eelmFrame` before its own.
#'
#' The marks follow `[`, `t()`, `cbind()`, `rbind()`, `as.data.frame()`, `as.matrix()`, renaming,
#' functions such as `log2()`, arithmetic on a matrix, and a matrix into the assay of a Bioconductor
#' object. Where cells have been rearranged in another way and that can be told, the functions stop.
#'
#' R gives no way to keep them where it builds a new object from the bare numbers: in
#' `data.frame()`, `apply()`, `%*%`, `data.matrix()`, arithmetic on a data frame, `cbind()` or
#' `merge()` with an unmarked data frame first, a single row or column without `drop = FALSE`, and a
#' text file. Nor do they pass into another object, as in `d[, -1] <- eelmImpute(d[, -1])`; write
#' `d <- eelmImpute(d)`. Set the marks again after such a step, or take it before filling.
#'
#' @param x A matrix or data frame, with features in rows and samples in columns.
#' @param value A logical matrix of features by samples, or `NULL` to have all cells count as
#'   measured.
#'
#' @return `eelmFills()` returns a logical matrix of features by samples, `TRUE` where filled.
#'
#' @examplesIf hasEelm()
#' filled <- eelmImpute(replace(volcano, c(99, 1000), NA))
#' which(eelmFills(log2(filled)[-1, ]))
#'
#' ranks <- apply(filled, 2, rank)
#' eelmFills(ranks) <- eelmFills(filled)
#' @export
eelmFills <- function(x) {
    values <- plain_values(x)
    mask <- if (is_marked(x)) checked_mask(x, values) else FALSE
    matrix(mask, nrow(values), ncol(values), dimnames = dimnames(values))
}

#' @rdname eelmFills
#' @export
`eelmFills<-` <- function(x, value) { # nolint: object_name_linter.
    shape <- dim(plain_values(x))
    if (is.null(value)) {
        return(unmarked(x))
    }
    if (!is.logical(value) || anyNA(value) || !identical(dim(value), shape)) {
        fail("The mask must be a logical matrix of ", shape[1], " by ", shape[2], ", without NA.")
    }
    marks <- marks_of(x)
    if (is.null(marks$support) && !is_shrunk(marks)) {
        return(marked_as_filled(unmarked(x), value))
    }
    marked_as_filled(unmarked(x), value, marks$name, marks$metadata, marks$support)
}

plain_values <- function(x) {
    if (!is.matrix(x) && !is.data.frame(x)) {
        fail("Give a plain matrix or data frame. A Bioconductor object has the assay eelm_mask.")
    }
    assay_list(x)[[1]]
}
