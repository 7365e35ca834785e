# Turn the user's objects and arguments into plain values for Python, which decides all else.

# What Python is told of `x`, and the assays among which it then chooses, if there are several.
# Of the features' annotations it gets the flags, the counts of filled cells and the column that
# `mask_var` names, and for a report also the text.
study_of <- function(x, assay, mask_var = NULL, with_text = FALSE, with_all = FALSE) {
    contents <- contents_of(x)
    names <- dimnames(if (is_bioconductor(x)) x else contents$assays[[1]])
    features <- as.list(feature_table(x))
    is_needed <- function(column) is.logical(column) || (with_text && is_text(column))
    cited <- if (is.character(mask_var)) mask_var
    if (!with_all && all(cited %in% names(features))) { # Otherwise the error lists them all.
        cited <- c(cited, grep("_n_filled$|^eelm_shrunk$", names(features), value = TRUE))
        features <- features[names(features) %in% cited | vapply(features, is_needed, NA)]
    }
    samples <- sample_table(x)
    list(assays = contents$assays, outline = c(outline_of(contents), list(
        assay = assay,
        only_assay = if (length(contents$assays) == 1) dense_assay(contents$assays[[1]]),
        feature_names = as_names(names[[1]]),
        sample_names = as_names(names[[2]]),
        features = plain_columns(features),
        samples = if (!is.null(samples)) plain_columns(samples)
    )))
}

is_text <- function(column) {
    is.character(column) || is.factor(column)
}

is_one_text <- function(x) {
    is.character(x) && length(x) == 1 && is.null(dim(x)) && !is.na(x) && nzchar(x)
}

as_names <- function(names) {
    if (!is.null(names)) replace(as.character(names), is.na(names), "NA")
}

dense_assay <- function(values) {
    if (!is.matrix(values)) {
        check_memory(values)
    }
    values <- if (length(dim(values)) == 2) as.matrix(values)
    if (!is.numeric(values) && !is.logical(values)) {
        fail("The values must be a matrix of numbers. Move text to the annotations.")
    }
    values
}

# R holds a dense copy, and Python another.
check_memory <- function(values) {
    gigabytes <- c(needed = 16 * prod(dim(values)), free = ps::ps_system_memory()$avail) / 1e9
    if (gigabytes[["needed"]] > gigabytes[["free"]]) {
        fail(
            "Making this assay dense needs about ", signif(gigabytes[["needed"]], 2), " GB of ",
            "memory, and ", signif(gigabytes[["free"]], 2), " GB is free. Take fewer features, or ",
            "save it as h5ad and run eelm-bio on that file."
        )
    }
}

# Numbers, logicals, text or a factor. NULL for a list or a matrix.
plain_column <- function(column) {
    if (inherits(column, "Rle")) {
        column <- S4Vectors::decode(column)
    }
    if (inherits(column, c("Date", "POSIXt", "integer64"))) {
        stats::setNames(as.character(column), names(column))
    } else if (is.factor(column)) {
        if (anyNA(levels(column))) factor(column, stats::na.omit(levels(column))) else column
    } else if (is.atomic(column) && !is.null(column) && length(column) == NROW(column)) {
        c(unclass(drop(column)))
    }
}

plain_columns <- function(table) {
    columns <- lapply(as.list(table), function(column) unname(plain_column(column)))
    columns <- columns[!vapply(columns, is.null, NA) & !duplicated(names(columns))]
    stats::setNames(columns, as.character(names(columns)))
}

# A table with a row for each sample, which Python joins to them.
as_sheet <- function(table) {
    table <- as.data.frame(table, optional = TRUE)
    names <- if (.row_names_info(table) > 0) rownames(table)
    list(columns = plain_columns(table), row_names = names, n_rows = nrow(table))
}

# The arguments that are not NULL. The others are left to Python's defaults.
given <- function(...) {
    arguments <- list(...)
    arguments[!vapply(arguments, is.null, NA)]
}

# Arguments that name a column, or have a value for each sample or feature.
as_annotations <- function(...) {
    arguments <- given(...)
    columns <- lapply(arguments, plain_column)
    for (name in names(Filter(is.null, columns))) {
        fail(name, " must be the name of a column, or a vector.")
    }
    columns
}

# The arguments in `...`, which Python checks, followed by the `named` ones.
as_options <- function(options, named = list()) {
    if (sum(nzchar(names(options))) < length(options)) {
        fail("Name each option, as in method = \"paper\".")
    }
    if ("layer" %in% names(options)) {
        fail("In R, choose the matrix with assay=, not layer=.")
    }
    is_plain <- function(value) {
        if (is.list(value)) all(vapply(value, is_plain, NA)) else typeof(value) %in% value_types
    }
    for (name in names(Filter(Negate(is_plain), options))) {
        fail(name, " must be made of numbers, text or logicals, since it goes to Python.")
    }
    # A table, such as that of the classes' shares, is a named vector.
    options <- lapply(c(options, named), function(value) if (is.array(value)) c(value) else value)
    stats::setNames(options, as.character(names(options)))
}

# Python's working directory is that of an earlier call.
absolute_path <- function(path, argument) {
    if (!is_one_text(path)) {
        fail(argument, " must be the path of one file.")
    }
    if (!dir.exists(dirname(path))) {
        fail("There is no folder ", listing(dirname(path)), ", which ", argument, " names.")
    }
    file.path(normalizePath(dirname(path)), basename(path))
}

report_path <- function(report) {
    if (!is.null(report)) absolute_path(report, "report")
}
