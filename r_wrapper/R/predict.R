#' Classify new samples
#'
#' Features are matched by name, as by [matchFeatures()], so their order does not matter and some
#' may be absent.
#'
#' @inheritParams aslfnClassify
#' @param object A fit from [aslfnClassify()] or [loadModel()].
#' @param newdata The samples, in any form that [aslfnClassify()] takes, or one sample as a named
#'   vector. Without it, the cross-validated predictions of the training samples are returned.
#' @param type What to return.
#' @param new_cohort `TRUE` aligns the samples, at least 10 from another site or platform, to the
#'   training cohort.
#' @param label The true classes, to score the predictions against: a column's name or a value for
#'   each sample.
#' @param groups Samples that count as one in the scores' intervals, such as those of one patient.
#' @param min_overlap The least share of the model's features that `newdata` must have. By default
#'   half.
#' @param missing_values Numbers that mark a gap in `newdata`, besides those that the model knows.
#' @param check_scale `FALSE` accepts values on another scale than the training data's, and a batch
#'   that has shifted as a whole.
#' @param ... Not used.
#'
#' @return For `"class"` a named factor, and for `"prob"` a matrix of samples by classes. For
#'   `"details"` a data frame with the `class`, its `confidence`, whether a sample's gaps could
#'   change it (`unstable`), whether the sample is unlike the training samples (`outlier`),
#'   `n_missing`, and `typicality`, a p-value for its being like that class. Its attributes are
#'   `overlap` and, where they apply, `alignment`, `metrics` and `contribution`. It is the default
#'   with `explain`.
#'   For `"metrics"`, the default when `label` is given, the scores, which have `print()` and
#'   `plot()` methods.
#'
#' @examplesIf hasEelm() && requireNamespace("ALL", quietly = TRUE)
#' data(ALL, package = "ALL")
#' ALL$lineage <- substr(ALL$BT, 1, 1)
#' fit <- aslfnClassify(ALL[1:1000, c(TRUE, FALSE)], "lineage")
#' predict(fit, ALL[1:1000, c(2, 128)], type = "prob")
#' predict(fit, ALL[1:1000, c(FALSE, TRUE)], new_cohort = TRUE, label = "lineage")
#' @export
predict.aslfnFit <- function(object, newdata, type = c("class", "prob", "details", "metrics"), ...,
                             new_cohort = NULL, label = NULL, positive = NULL, groups = NULL,
                             report = NULL, assay = NULL, min_overlap = NULL, check_scale = NULL,
                             missing_values = NULL, mask_obs = NULL, explain = NULL) {
    usual <- if (isTRUE(explain)) "details" else if (is.null(label)) "class" else "metrics"
    type <- if (missing(type)) usual else match.arg(type)
    if (...length() > 0) {
        known <- setdiff(names(formals(predict.aslfnFit)), c("object", "..."))
        fail("predict() takes only ", toString(known), ".")
    }
    if (missing(newdata)) {
        if (any(new_cohort, explain) || !is.null(c(label, positive, groups, report, mask_obs))) {
            fail("Every argument but type is for newdata. Give it too.")
        }
        calls <- trained(object)
    } else {
        if (type == "metrics" && is.null(label)) {
            fail("type = \"metrics\" needs the true classes. Give them as label.")
        }
        newdata <- if (is.vector(newdata, "numeric")) cbind(sample = newdata) else newdata
        study <- study_of(newdata, assay)
        result <- call_python(
            "predict", list(x = study),
            options = as_options(given(
                new_cohort = new_cohort, positive = as.vector(positive),
                report = report_path(report), min_overlap = min_overlap, check_scale = check_scale,
                missing_values = missing_values, explain = explain
            )),
            annotations = as_annotations(label = label, groups = groups, mask_obs = mask_obs),
            model = object$model
        )
        calls <- as_calls(result$calls, object$classes, study$outline)
        calls$metrics <- if (!is.null(label)) as_metrics(result$metrics, object$classes)
        attr(calls$samples, "contribution") <- calls$contribution
        attr(calls$samples, "overlap") <- result$overlap
        attr(calls$samples, "alignment") <- result$alignment
        attr(calls$samples, "metrics") <- calls$metrics
    }
    switch(type,
        class = stats::setNames(calls$samples$class, rownames(calls$probabilities)),
        prob = calls$probabilities,
        details = calls$samples,
        metrics = calls$metrics
    )
}

#' Give samples the features of a reference
#'
#' An exact name comes first. The rest are matched without the suffix of Illumina's EPICv2 array and
#' without Ensembl's version, and the replicates of a repeated probe are averaged. A warning says
#' when any of this was done.
#'
#' @inheritParams aslfnClassify
#' @param reference The names of the features, anything with them as row names, or an `aslfnFit`.
#'
#' @return A matrix with the reference's features as rows, and `NA` for those that are absent and
#'   for cells that [eelmImpute()] has filled. Its attribute `overlap` counts the matches.
#'
#' @examplesIf hasEelm()
#' x <- rbind(b = c(1, 2), a = c(3, 4))
#' matchFeatures(x, c("a", "b", "c"))
#' @export
matchFeatures <- function(x, reference, assay = NULL) {
    study <- study_of(x, assay)
    model <- if (inherits(reference, "aslfnFit")) reference$model
    wanted <- if (is.null(model)) if (is.null(dim(reference))) reference else rownames(reference)
    if (is.null(study$outline$feature_names) || (is.null(model) && is.null(wanted))) {
        fail("Features are matched by name. Give x and reference row names.")
    }
    result <- call_python(
        "match_features", list(x = study),
        features = as_names(wanted), model = model
    )
    names <- list(result$features, study$outline$sample_names)
    structure(result$values, dimnames = names, overlap = result$counts)
}
