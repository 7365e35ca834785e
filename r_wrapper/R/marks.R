# A filled matrix or data frame remembers its fills in the attribute "eelm_fills": a list of
#   mask       a logical twin of the matrix, or a list of logical twins of the data frame's columns;
#              NULL once the marks are known not to fit
#   rows       the names of a data frame's rows when that mask was made
#   witnesses  a few filled values, each of which was in no other cell
#   name       the mask's name as an assay, and `metadata`, which are for Python
#   support    of a roll-up: the matrices `se` and `n_features`, which go by their dimnames
# The classes eelmMatrix and eelmFrame only serve to do to the mask what is done to the values.
# The rpy2 shim loads this file too, and registers the methods.

# S4 methods for a matrix or data frame then take the marked ones too.
methods::setOldClass(c("eelmMatrix", "matrix"), where = environment())
methods::setOldClass(c("eelmFrame", "data.frame"), where = environment())

marks_of <- function(x) {
    attr(x, "eelm_fills", exact = TRUE)
}

is_marked <- function(x) {
    !is.null(marks_of(x))
}

unmarked <- function(x) {
    classes <- setdiff(oldClass(x), c("eelmMatrix", "eelmFrame"))
    if (is_marked(x) || length(classes) < length(oldClass(x))) {
        attr(x, "eelm_fills") <- NULL
        oldClass(x) <- if (is.data.frame(x)) classes
    }
    x
}

# Whether a fill has changed the measured values too, as it does after a roll-up.
is_shrunk <- function(marks) {
    !is.null(marks) && isTRUE(marks$metadata[[sub("_mask$", "", marks$name)]]$n_shrunk > 0)
}

# `x` with these marks, or plain if they have nothing to say.
with_marks <- function(x, marks, mask = marks$mask) {
    force(marks)
    x <- unmarked(x)
    is_empty <- !is.null(mask) && !any(unlist(mask, use.names = FALSE), na.rm = TRUE)
    if (is.null(marks) || (is_empty && is.null(marks$support) && !is_shrunk(marks))) {
        return(x)
    }
    if (is.data.frame(x)) {
        marks["mask"] <- list(if (length(mask) == length(x)) stats::setNames(c(mask), names(x)))
        marks["rows"] <- list(row_labels(x))
        # data.table's `[` evaluates its arguments in its own way, which a method would break.
        oldClass(x) <- c(if (!inherits(x, "data.table")) "eelmFrame", oldClass(x))
    } else {
        marks["mask"] <- list(mask)
        marks$rows <- NULL
        oldClass(x) <- c("eelmMatrix", "matrix", "array")
    }
    `attr<-`(x, "eelm_fills", marks)
}

# A data frame whose marks are those of its rows and columns as they are now.
with_current_marks <- function(x) {
    if (is.data.frame(x) && is_marked(x)) with_marks(x, marks_of(x), current_mask(x)) else x
}

# `filled` has a column for each sample of `x`.
marked_as_filled <- function(x, filled, name = "eelm_mask", metadata = list(), support = NULL) {
    marks <- list(format_version = 1L, name = name, metadata = metadata)
    marks$support <- support
    if (!any(filled) && is.null(support) && !is_shrunk(marks)) {
        return(unmarked(x))
    }
    values <- unmarked(assay_list(x)[[1]])
    fills <- values[which(filled)]
    some <- unique(fills[seq(1, length(fills), length.out = 256 * any(filled))])
    once <- tabulate(match(values, some), length(some)) == 1
    marks$witnesses <- some[once]
    if (is.data.frame(x)) {
        columns <- lapply(seq_len(ncol(filled)), function(i) unname(filled[, i]))
        filled <- replace(rep(list(logical(nrow(x))), length(x)), sample_columns(x), columns)
    }
    with_marks(x, marks, filled)
}

row_labels <- function(x) {
    labels <- first_text_column(x)
    if (is.null(labels) && is.character(.row_names_info(x, 0L))) rownames(x) else labels
}

# The mask for the cells as they are now, or NULL if that cannot be told. Rows and columns can be
# added to a data frame, dropped or sorted without any method of ours, so their names are compared.
current_mask <- function(x) {
    marks <- marks_of(x)
    if (is.null(marks$mask) || is.data.frame(x) != is.list(marks$mask)) {
        return(NULL)
    }
    if (!is.data.frame(x)) {
        return(if (identical(dim(marks$mask), dim(x))) marks$mask)
    }
    rows <- places_of(row_labels(x), marks$rows, nrow(x), length(marks$mask[[1]]))
    columns <- places_of(names(x), names(marks$mask), length(x), length(marks$mask))
    if (is.null(columns)) { # Annotations may come and go, but no column with fills may be renamed.
        has_fills <- vapply(marks$mask, any, NA, na.rm = TRUE)
        is_known <- !anyDuplicated(names(x)) && all(names(which(has_fills)) %in% names(x))
        columns <- if (is_known) match(names(x), names(marks$mask))
    }
    if (!is.null(rows) && !is.null(columns)) {
        in_place <- identical(rows, seq_along(marks$mask[[1]]))
        lapply(marks$mask[columns], function(column) {
            if (is.null(column)) logical(nrow(x)) else if (in_place) column else column[rows]
        })
    }
}

# Where each of the names `now` was among those `then`. Items that are renamed stay in their place.
places_of <- function(now, then, n_now, n_then) {
    if (n_now == n_then && (is.null(now) || is.null(then) || identical(now, then))) {
        return(seq_len(n_now))
    }
    at <- match(now, then)
    if (length(at) == n_now && !anyNA(at) && !any(now %in% then[duplicated(then)])) {
        at
    } else if (n_now == n_then && all(is.na(at) | now == then, na.rm = TRUE)) {
        seq_len(n_now)
    }
}

# The mask of `values`, which are the samples of `x`. A filled value in an unmarked cell shows that
# cells were moved by something that kept the attribute, such as x[] <- x[order, ].
checked_mask <- function(x, values) {
    if (marks_of(x)$format_version > 1) {
        fail("The filled cells were marked by a later release of eelmbio. Upgrade this one.")
    }
    mask <- current_mask(x)
    if (is.list(mask)) {
        mask <- matrix(unlist(mask[sample_columns(x)], use.names = FALSE), nrow(x))
    }
    if (anyNA(mask)) {
        mask[is.na(mask)] <- FALSE
    }
    if (is.null(mask) || !all(mask[unclass(values) %in% marks_of(x)$witnesses])) {
        fail(
            "These values were filled, and have been rearranged since in a way that the marks of ",
            "the filled cells could not follow. Use the values with their gaps, or rearrange them ",
            "with `[` or before filling. Or say which cells are filled, with ",
            "eelmbio::eelmFills(x) <- mask."
        )
    }
    mask
}

# A roll-up's matrices for the cells of `values`, or NULL if that cannot be told.
current_support <- function(support, values) {
    then <- support[[1]]
    rows <- places_of(rownames(values), rownames(then), nrow(values), nrow(then))
    columns <- places_of(colnames(values), colnames(then), ncol(values), ncol(then))
    if (!is.null(rows) && !is.null(columns)) {
        lapply(support, function(each) `dimnames<-`(each[rows, columns, drop = FALSE], dimnames(values)))
    }
}

checked_support <- function(support, values) {
    current <- if (length(support) > 0) current_support(support, values) else list()
    if (is.null(current)) {
        fail(
            "These values were rolled up, and their standard errors have not followed a change of ",
            "their names or shape. Roll all precursors up together, and rename before that. Or ",
            "weigh all values alike, with eelmbio::eelmFills(x) <- NULL."
        )
    }
    current
}

# Done around each step, this lets the errors follow both a renaming and a subset.
with_current_support <- function(x) {
    if (!is.null(support <- marks_of(x)$support) && is.matrix(x)) {
        current <- current_support(support, x)
        attr(x, "eelm_fills")$support <- if (is.null(current)) support else current
    }
    x
}

# A logical object in the shape of `x`, to which the same can be done. NULL if the marks do not fit.
twin_of <- function(x) {
    mask <- if (is_marked(x)) {
        current_mask(x)
    } else if (is.list(x)) {
        lapply(x, function(column) logical(NROW(column)))
    } else {
        logical(length(x))
    }
    if (is.null(mask)) {
        NULL
    } else if (is.data.frame(x)) {
        structure(mask, names = names(x), row.names = .row_names_info(x, 0L), class = "data.frame")
    } else if (is.matrix(x)) {
        structure(mask, dim = dim(x), dimnames = dimnames(x))
    } else {
        mask
    }
}

# `result` is what `operation` gave for the list of `parts`. It gets the marks that go with it.
following <- function(result, parts, operation) {
    marks <- Filter(length, lapply(lapply(parts, with_current_support), marks_of))
    if (length(marks) == 0 || !(is.data.frame(result) || is.matrix(result) && is.numeric(result))) {
        return(unmarked(result))
    }
    twins <- lapply(parts, twin_of)
    mask <- if (!any(vapply(twins, is.null, NA))) do.call(operation, twins)
    if (is.data.frame(result) && is.atomic(mask) && !is.null(mask)) { # A tibble keeps one column.
        mask <- list(mask)
    }
    joint <- c(Filter(is_shrunk, marks), marks)[[1]]
    joint$witnesses <- unique(unlist(lapply(marks, `[[`, "witnesses"), use.names = FALSE))
    with_current_support(with_marks(result, joint, mask))
}

# An index that a caller passes on may be missing there, as in function(x, i, j) x[i, j]. It cannot
# be evaluated, so it is left empty in the call.
#' @export
`[.eelmMatrix` <- function(x, ...) {
    indices <- as.list(substitute(list(...)))[-1]
    for (i in seq_along(indices)) {
        index <- as.name(paste0("..", i))
        indices[i] <- if (eval(call("missing", index))) alist(, )[1] else list(index)
    }
    take <- function(from) eval(as.call(c(quote(`[`), quote(from), indices)))
    result <- take(if (is.data.frame(x)) unmarked(x) else unclass(x)) # Neither copies the numbers.
    if (is.null(dim(result))) result else following(result, list(x), take)
}

#' @export
`[.eelmFrame` <- `[.eelmMatrix`

#' @export
t.eelmMatrix <- function(x) {
    following(t(unmarked(x)), list(x), t)
}

#' @export
t.eelmFrame <- t.eelmMatrix

#' @export
as.data.frame.eelmMatrix <- function(x, ...) {
    following(as.data.frame(unmarked(x), ...), list(x), as.data.frame)
}

#' @export
as.data.frame.eelmFrame <- as.data.frame.eelmMatrix

#' @export
as.matrix.eelmFrame <- function(x, ...) {
    following(as.matrix(unmarked(x), ...), list(x), as.matrix)
}

# A cell that is computed from a fill is a fill.
#' @export
Ops.eelmMatrix <- function(e1, e2) {
    result <- NextMethod()
    if (!missing(e2) && is_marked(e1) && is_marked(e2)) {
        following(result, list(e1, e2), `|`)
    } else {
        result
    }
}

bound <- function(bind, parts, expressions) {
    # A vector that is given by its name lends that name to its column or row.
    names <- if (is.null(names(parts))) character(length(parts)) else names(parts)
    is_bare <- function(part) is.atomic(part) && is.null(dim(part))
    lends <- !nzchar(names) & vapply(expressions, is.symbol, NA) & vapply(parts, is_bare, NA)
    names[lends] <- vapply(expressions[lends], as.character, "")
    names(parts) <- if (any(nzchar(names))) names
    settings <- c("deparse.level", names(formals(data.frame)), names(formals(rbind.data.frame)))
    data <- parts[!names %in% settings & !vapply(parts, is.null, NA)]
    following(do.call(bind, lapply(parts, unmarked)), data, bind)
}

#' @export
cbind.eelmMatrix <- function(...) {
    bound(cbind, list(...), as.list(substitute(list(...)))[-1])
}

#' @export
cbind.eelmFrame <- cbind.eelmMatrix

#' @export
rbind.eelmMatrix <- function(...) {
    bound(rbind, list(...), as.list(substitute(list(...)))[-1])
}

#' @export
rbind.eelmFrame <- rbind.eelmMatrix

#' @export
print.eelmMatrix <- function(x, ...) {
    print(unmarked(x), ...)
    invisible(x)
}

#' @method all.equal eelmMatrix
#' @export
all.equal.eelmMatrix <- function(target, current, ...) {
    all.equal(unmarked(target), unmarked(current), ...)
}

#' @method all.equal eelmFrame
#' @export
all.equal.eelmFrame <- all.equal.eelmMatrix
