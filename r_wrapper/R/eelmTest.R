#' Test features for differences
#'
#' Fits a linear model to each feature's measured values, with limma's moderated t-test, and counts
#' gaps as evidence as far as the data show that low values go missing. A feature that one group
#' lacks is tested too. The result is that of `eelm_bio.tl.differential_test` in Python.
#'
#' Nothing needs filling first. Cells that [eelmImpute()] has filled count as gaps, also in
#' [a matrix or data frame][eelmFills].
#'
#' @inheritParams eelmImpute
#' @param group What to test: a column's name or a value for each sample. Groups are compared in
#'   all pairs, each against an earlier level. Continuous numbers, such as ages, get a slope.
#'   A named vector is matched to the samples by name.
#' @param ... Named options:
#'   * `reference`: test each other group against this one.
#'   * `contrasts`: pairs of a group and its reference, such as `list(c("treated", "control"))`.
#'   * `coef`: the terms or columns of `design` to test. By default `group`, or else the last term.
#'   * `joint`: `TRUE` makes one test of all the contrasts, or of all columns of the term: does the
#'     feature change anywhere among the groups, or along the time course?
#'   * `min_effect`: test for effects larger than this; 1 is twofold on log2.
#'   * `normalize`: `FALSE` does not allow for each sample's loading.
#'   * `group_shift`: where one group is higher throughout, `"keep"` that, as in a pull-down, or
#'     `"remove"` it as loading. By default the data decide.
#'   * `prioritize`: `FALSE` ranks by p-value, and not by the size of `effect_shrunk`. It changes
#'     no other column.
#'   * `scale`: `"auto"`, `"linear"`, `"log"`, `"counts"` or `"proportions"`.
#'   * `missing_values`: numbers that stand for a gap besides `NA`.
#' @param covariates Columns' names, or a data frame that is joined as `samples` is, to allow for.
#' @param design A formula such as `~ genotype * treatment`, over the samples' columns. `~ 1` tests
#'   ratios against no change, and needs neither `group` nor `samples`.
#' @param batch_key The batches or, for paired samples, the patients: a column's name or a value for
#'   each sample. By default the column that [eelmImpute()] was given; `FALSE` for none.
#' @param replicate_key Likewise. Samples that share a value are one biological unit.
#' @param samples A data frame with a row for each sample, in place of the object's own. It is
#'   joined by its row names, or by the column that holds the samples' names, and by position only
#'   if it or `x` has no names. Names that do not match are an error.
#' @param assay The name or position of the assay to test. By default the filled one, unless the
#'   assay that it came from has changed since; otherwise `exprs`, or else the first.
#' @param mask_obs The samples to use: a logical column's name or a logical vector.
#' @param report The path of a self-contained HTML page to write, or `NULL` for none.
#' @param title The page's heading.
#'
#' @return A data frame with a row for each contrast and feature, and the columns `feature`,
#'   `contrast`, `group`, `reference`, `mean`, `effect` (group minus reference), `se`, `ci_low`,
#'   `ci_high`, `pvalue`, `qvalue`, `effect_shrunk`, `rank` (an integer; 1 is the strongest in its
#'   contrast), `n_group`, `n_reference` and `absent`, then the features' annotations.
#'
#'   A joint test has one row for each feature. Its `effect` is that of the feature's largest
#'   contrast, which `group` and `reference` name, and has no `se` or interval.
#'
#'   The attributes are the `scale`, the `effect_unit`, the `design`, the `loadings`, the `steps`
#'   that were taken, and `methods`, a paragraph for a paper, with its `references`.
#'
#' @examplesIf hasEelm() && requireNamespace("Biobase", quietly = TRUE)
#' data(sample.ExpressionSet, package = "Biobase")
#' tested <- eelmTest(sample.ExpressionSet, "type", reference = "Control", covariates = "sex")
#' head(tested[order(tested$rank), c("effect", "se", "pvalue", "qvalue")])
#' writeLines(strwrap(attr(tested, "methods")))
#' @export
eelmTest <- function(x, group = NULL, ..., covariates = NULL, design = NULL, batch_key = NULL,
                     replicate_key = NULL, samples = NULL, assay = NULL, mask_obs = NULL,
                     mask_var = NULL, report = NULL, title = NULL) {
    study <- study_of(x, assay, mask_var, with_text = !is.null(report))
    result <- call_python(
        "differential_test", list(x = study),
        options = as_options(list(...), given(
            design = if (!is.null(design)) formula_text(design),
            batch_key = if (isFALSE(batch_key)) FALSE,
            report = report_path(report), title = title
        )),
        annotations = c(
            as_annotations(
                group = group, batch_key = if (!isFALSE(batch_key)) batch_key,
                replicate_key = replicate_key, mask_obs = mask_obs, mask_var = mask_var
            ),
            given(samples = if (!is.null(samples)) as_sheet(samples)),
            given(covariates = as_covariates(covariates))
        )
    )
    names(result$attributes$loadings) <- study$outline$sample_names
    features <- study$outline$feature_names
    features <- if (is.null(features)) as.character(seq_len(nrow(x))) else features
    table <- test_table(result$table, as.list(feature_table(x)), features)
    do.call(structure, c(list(table), result$attributes))
}

as_covariates <- function(covariates) {
    if (is.null(covariates) || (is.character(covariates) && is.null(dim(covariates)))) {
        return(if (length(covariates) > 0) unname(covariates))
    }
    if (is.atomic(covariates) && is.null(dim(covariates))) {
        return(list(vector = plain_column(covariates)))
    }
    as_sheet(if (is.matrix(covariates)) as.data.frame(covariates) else covariates)
}

formula_text <- function(design) {
    if (!inherits(design, "formula") && !(is.character(design) && length(design) == 1)) {
        fail("design must be a formula, such as ~ genotype * treatment, and not a model matrix.")
    }
    if (is.character(design)) design else deparse1(design)
}

# The annotations are added here, so that they keep R's types.
test_table <- function(results, annotations, features) {
    rows <- rep_len(seq_along(features), length(results$contrast))
    results$rank <- as.integer(results$rank)
    table <- list2DF(c(list(feature = features[rows]), results))
    for (name in names(Filter(function(column) is.null(dim(column)), annotations))) {
        column <- annotations[[name]][rows]
        table[[if (name %in% names(table)) paste0(name, "_var") else name]] <- as.vector(column)
    }
    if (!anyDuplicated(table$feature) && !anyNA(table$feature)) {
        rownames(table) <- table$feature
    }
    table
}
