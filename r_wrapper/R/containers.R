# Take values out of R's containers, features by samples, and put results into them.
# The Python package's rpy2 shim loads this file and marks.R too, so they call nothing else in the
# package.

fail <- function(...) {
    stop(errorCondition(paste0(...), class = "eelmError"))
}

listing <- function(names, most = 20) {
    if (length(names) == 0) {
        return("none")
    }
    shown <- toString(sQuote(utils::head(names, most), FALSE))
    if (length(names) > most) paste(shown, "and", length(names) - most, "more") else shown
}

# NA for anything that is no container of ours.
kind_of <- function(x) {
    if (isS4(x) && methods::is(x, "eSet")) {
        "ExpressionSet"
    } else if (isS4(x) && methods::is(x, "SummarizedExperiment")) {
        "SummarizedExperiment"
    } else if (is.data.frame(x)) {
        "data.frame"
    } else if (is.matrix(x) || inherits(x, c("Matrix", "DelayedMatrix"))) {
        "matrix"
    } else {
        NA_character_
    }
}

container_kind <- function(x) {
    kind <- kind_of(x)
    if (is.na(kind)) {
        fail(
            "Expected a matrix, data frame, ExpressionSet or SummarizedExperiment with features ",
            "in rows and samples in columns, not ", listing(class(x)[1]), "."
        )
    }
    kind
}

is_bioconductor <- function(x) {
    container_kind(x) %in% c("ExpressionSet", "SummarizedExperiment")
}

# The columns of a data frame that are samples. read.csv() makes an empty column logical.
sample_columns <- function(x) {
    is_sample <- function(column) {
        is.null(dim(column)) && (is.numeric(column) || (is.logical(column) && all(is.na(column))))
    }
    has_decimals <- function(column) {
        text <- stats::na.omit(as.character(utils::head(column, 1000)))
        isTRUE(mean(grepl("^ *[-+]?[0-9]*[.,][0-9]+([eE][-+]?[0-9]+)? *$", text)) > 0.5)
    }
    samples <- vapply(x, is_sample, NA, USE.NAMES = FALSE)
    misread <- vapply(as.list(x)[!samples], has_decimals, NA)
    if (any(misread)) {
        fail(
            "These columns hold numbers as text: ", listing(names(which(misread))), ". Read the ",
            "table with the right na.strings and dec, or drop them if they are no samples."
        )
    }
    if (!any(samples)) {
        fail("The data frame has no numeric column. Each sample must be one.")
    }
    replace(samples, samples, !are_counts(as.list(x)[samples]))
}

# Beside samples with fractions, a column of whole numbers is an identifier or a count.
are_counts <- function(columns) {
    seen <- lapply(columns, function(column) {
        column <- utils::head(column, 1000)
        column[is.finite(column) & column != 0]
    })
    whole <- vapply(seen, function(column) mean(column == round(column)), 0)
    fractional <- sum(whole < 0.5, na.rm = TRUE)
    counts <- lengths(seen) >= 10 & whole == 1
    counts & fractional > max(1, sum(counts))
}

# A table without row names takes its feature names from its first column, if that is text.
frame_features <- function(x) {
    if (.row_names_info(x) > 0) rownames(x) else first_text_column(x)
}

has_names_in_column <- function(x) {
    is.data.frame(x) && .row_names_info(x) <= 0
}

first_text_column <- function(x) {
    if (length(x) > 0 && (is.character(x[[1]]) || is.factor(x[[1]]))) as.character(x[[1]])
}

frame_matrix <- function(x) {
    columns <- as.list(x)[sample_columns(x)]
    values <- unlist(columns, use.names = FALSE)
    matrix(values, nrow(x), length(columns), dimnames = list(frame_features(x), names(columns)))
}

# All assays as stored, the main one first.
assay_list <- function(x) {
    switch(container_kind(x),
        ExpressionSet = {
            names <- Biobase::assayDataElementNames(x)
            as.list(Biobase::assayData(x))[names[order(names != "exprs")]]
        },
        SummarizedExperiment = as.list(SummarizedExperiment::assays(x)),
        data.frame = list(X = frame_matrix(x)),
        matrix = list(X = x)
    )
}

sample_table <- function(x) {
    switch(container_kind(x),
        ExpressionSet = Biobase::pData(x),
        SummarizedExperiment = SummarizedExperiment::colData(x)
    )
}

feature_table <- function(x) {
    switch(container_kind(x),
        ExpressionSet = Biobase::fData(x),
        SummarizedExperiment = SummarizedExperiment::rowData(x),
        data.frame = as.list(x)[!sample_columns(x)]
    )
}

# An ExpressionSet has no slot for results, and its experimentData describes the experiment.
metadata_of <- function(x) {
    if (container_kind(x) == "SummarizedExperiment") S4Vectors::metadata(x) else attr(x, "metadata")
}

# The assays and the metadata, where the marks on a filled matrix count as a mask and its report,
# and those on a rolled-up one as its errors and numbers.
contents_of <- function(x) {
    assays <- assay_list(x)
    metadata <- as.list(metadata_of(x))
    holders <- if (is.data.frame(x)) list(x) else assays
    for (i in which(vapply(holders, is_marked, NA))) {
        marks <- marks_of(holders[[i]])
        mask <- checked_mask(holders[[i]], assays[[i]])
        assays[[i]] <- unmarked(assays[[i]])
        if (marks$name %in% names(assays)) {
            mask <- mask | as.matrix(assays[[marks$name]]) != 0
        }
        if (any(mask) || is.null(marks$support) || is_shrunk(marks)) {
            assays[[marks$name]] <- mask
        }
        lacking <- setdiff(names(marks$support), names(assays))
        assays[lacking] <- checked_support(marks$support[lacking], assays[[i]])
        metadata <- c(metadata, marks$metadata[!names(marks$metadata) %in% names(metadata)])
    }
    list(assays = assays, metadata = metadata)
}

# What Python needs to choose among the assays: their names, and the metadata that our tools wrote.
outline_of <- function(contents) {
    names <- names(contents$assays)
    names <- if (is.null(names)) character(length(contents$assays)) else names
    entries <- names(contents$metadata)
    is_report <- function(entry) all(c("n_filled", "params") %in% names(entry))
    steps <- c("aggregate_features", "filter_missing", "normalize_samples")
    ours <- entries %in% c("eelm_values", steps) |
        paste0(entries, "_mask") %in% names | vapply(contents$metadata, is_report, NA)
    metadata <- Filter(function(entry) is.list(entry) && !is.object(entry), contents$metadata[ours])
    list(assays = names, metadata = stats::setNames(metadata, as.character(names(metadata))))
}

# Putting results in ------------------------------------------------------------------------------

# A plain matrix or data frame has a place for metadata only if it is marked.
with_metadata <- function(x, entries) {
    if (!is_bioconductor(x)) {
        if (is_marked(x)) attr(x, "eelm_fills")$metadata[names(entries)] <- entries
        return(x)
    }
    metadata <- as.list(metadata_of(x))
    metadata[names(entries)] <- entries
    if (container_kind(x) == "SummarizedExperiment") {
        S4Vectors::metadata(x) <- metadata
    } else {
        attr(x, "metadata") <- metadata
    }
    x
}

# Called in this way, `dimnames<-` does not copy the numbers.
with_dimnames <- function(values, names) {
    `dimnames<-`(values, if (any(lengths(names) > 0)) names)
}

with_assay <- function(x, name, values) {
    values <- with_dimnames(values, dimnames(x))
    if (container_kind(x) == "SummarizedExperiment") {
        SummarizedExperiment::assay(x, name, withDimnames = FALSE) <- values
        return(x)
    }
    # Storage of the mode "environment" is shared with the caller's object.
    if (Biobase::storageMode(x) == "environment") {
        Biobase::assayData(x) <- Biobase::copyEnv(Biobase::assayData(x))
    }
    Biobase::assayDataElementReplace(x, name, values, validate = FALSE)
}

# `x` with other values in the assay at `position`, whose marks stay.
with_values <- function(x, position, values) {
    if (is.data.frame(x)) {
        x <- with_current_marks(x)
        samples <- which(sample_columns(x))
        for (i in seq_along(samples)) {
            x[[samples[i]]] <- unname(values[, i])
        }
        return(x)
    }
    assays <- assay_list(x)
    values <- with_dimnames(values, dimnames(assays[[position]]))
    if (is_marked(assays[[position]])) {
        values <- with_marks(values, marks_of(assays[[position]]))
    }
    switch(container_kind(x),
        matrix = values,
        ExpressionSet = with_assay(x, names(assays)[position], values),
        SummarizedExperiment = with_assay(x, position, values)
    )
}

# limma reads the assay `weights` unasked, and any weight above 0 on a fill inflates its false
# positives. The user's own may be NA where a value was. The cells that were `remeasured` have lost
# their weight to an earlier fill.
with_weights <- function(x, filled, remeasured = NULL) {
    earlier <- assay_list(x)[["weights"]]
    if (is.null(earlier)) {
        return(with_assay(x, "weights", 1 - filled))
    }
    weights <- as.matrix(earlier) + 0
    weights[remeasured] <- 1
    weights[filled] <- 0
    with_assay(x, "weights", weights)
}

# `x` followed by these features, with no value and no annotation.
with_features <- function(x, names) {
    if (length(names) == 0) {
        return(x)
    }
    kind <- container_kind(x)
    rows <- c(seq_len(nrow(x)), rep(NA, length(names)))
    added <- is.na(rows)
    all_names <- c(rownames(assay_list(x)[[1]]), names)
    grown <- function(values) {
        values <- `rownames<-`(as.matrix(values)[rows, , drop = FALSE], all_names)
        if (is.logical(values)) `[<-`(values, added, , FALSE) else values
    }
    if (kind == "matrix") {
        return(grown(x))
    }
    if (kind == "data.frame") {
        named <- .row_names_info(x) > 0
        x <- `rownames<-`(x[rows, , drop = FALSE], if (named) all_names)
        return(if (named) x else `[[<-`(x, 1, value = all_names))
    }
    assays <- lapply(assay_list(x), grown)
    if (!is.null(assays[["weights"]])) {
        assays[["weights"]][added, ] <- 1
    }
    table <- `rownames<-`(feature_table(x)[replace(rows, added, 1), , drop = FALSE], NULL)
    table[] <- lapply(table, function(column) `[<-`(column, added, NA))
    if (kind == "ExpressionSet") {
        x@assayData <- do.call(Biobase::assayDataNew, c(Biobase::storageMode(x), assays))
        x@featureData@data <- `rownames<-`(table, all_names)
        return(x)
    }
    x <- `rownames<-`(x[replace(rows, added, 1), ], all_names)
    if (inherits(ranges <- SummarizedExperiment::rowRanges(x), "GRanges")) {
        nowhere <- methods::as("unknown:1-0", "GRanges")
        ranges <- suppressWarnings(c(ranges[!added], rep(nowhere, sum(added)))) # No shared seqname.
        SummarizedExperiment::rowRanges(x) <- stats::setNames(ranges, all_names)
    } else if (!is.null(ranges)) {
        ranges[added] <- methods::as(list(ranges[[1]][0]), class(ranges))
        SummarizedExperiment::rowRanges(x) <- ranges
    }
    SummarizedExperiment::rowData(x) <- table
    SummarizedExperiment::`assays<-`(x, withDimnames = FALSE, value = assays)
}

# `result` is from Changes.imputation() in Python. Its assays begin with the values and the mask.
with_imputation <- function(x, result) {
    earlier <- if (!is_bioconductor(x) && length(result$added) == 0) marks_of(with_current_support(x))
    x <- with_features(if (is_bioconductor(x)) x else unmarked(x), as.character(result$added))
    assays <- result$assays
    if (!is_bioconductor(x)) {
        x <- with_values(x, 1, assays[[1]])
        metadata <- if (!is.null(earlier$support)) earlier$metadata else list()
        metadata[names(result$metadata)] <- result$metadata
        return(marked_as_filled(x, assays[[2]], names(assays)[2], metadata, earlier$support))
    }
    if (container_kind(x) == "ExpressionSet") {
        # Unlike the metadata, this column passes into a new ExpressionSet around exprs(x).
        x[[paste0(names(assays)[1], "_n_filled")]] <- as.integer(colSums(assays[[2]]))
        # limma tests exprs(), so a completed matrix whose measured values were shrunk goes beside it.
        source <- names(assay_list(x))[result$source]
        if (is.null(result$unshrunk)) {
            names(assays)[1] <- source
        } else {
            assays[[source]] <- result$unshrunk
        }
    }
    for (name in names(assays)) {
        x <- with_assay(x, name, assays[[name]])
    }
    with_metadata(with_weights(x, assays[[2]], result$remeasured), result$metadata)
}

# A container of the kind of `x`, with its samples. `result` is from aggregation() in Python.
as_aggregation <- function(x, result) {
    kind <- container_kind(x)
    source <- assay_list(x)[result$source]
    samples <- if (is_bioconductor(x)) colnames(x) else colnames(source[[1]])
    rows <- as.character(result$names)
    if (!is_bioconductor(x) && is.null(samples)) { # The errors follow the samples by their names.
        samples <- as.character(seq_len(ncol(source[[1]])))
    }
    assays <- lapply(result$assays, with_dimnames, list(rows, samples))
    features <- `rownames<-`(list2DF(lapply(result$features, as.vector), length(rows)), rows)
    if (!is_bioconductor(x)) {
        values <- assays[[1]]
        if (kind == "data.frame") { # A column of numbers would pass for a sample.
            values <- cbind(Filter(Negate(is.numeric), features), as.data.frame(values))
        }
        none <- array(FALSE, dim(assays[[1]]))
        return(marked_as_filled(values, none, metadata = result$metadata, support = assays[-1]))
    }
    of_fills <- grepl("_n_filled$", names(sample_table(x)))
    if (kind == "SummarizedExperiment") {
        if (isTRUE(nzchar(names(source))) && !names(source) %in% c("eelm", names(assays))) {
            names(assays)[1] <- names(source)
        }
        return(SummarizedExperiment::SummarizedExperiment(
            assays,
            rowData = features, colData = sample_table(x)[!of_fills], metadata = result$metadata
        ))
    }
    names(assays)[1] <- "exprs"
    groups <- Biobase::ExpressionSet(
        do.call(Biobase::assayDataNew, assays),
        phenoData = Biobase::phenoData(x)[, !of_fills],
        featureData = Biobase::AnnotatedDataFrame(features),
        experimentData = Biobase::experimentData(x), protocolData = Biobase::protocolData(x)
    )
    with_metadata(groups, result$metadata)
}
