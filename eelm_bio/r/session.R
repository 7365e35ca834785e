# What every call from Python needs, and R's files.

# Errors and warnings go back as values, or R would print them as well.
attempt <- function(name, ...) {
    warnings <- character()
    note <- function(condition) {
        warnings <<- c(warnings, conditionMessage(condition))
        tryInvokeRestart("muffleWarning")
    }
    outcome <- tryCatch(
        list(suppressMessages(withCallingHandlers(get(name)(...), warning = note)), character()),
        error = function(condition) list(NULL, conditionMessage(condition))
    )
    list(outcome[[1]], utf8(outcome[[2]]), utf8(warnings))
}

# The methods that keep the marks of a filled matrix. The package eelmbio has the same ones.
register_methods <- function() {
    scope <- parent.env(environment())
    for (name in ls(scope, pattern = "[.]eelm(Matrix|Frame)$")) {
        generic <- sub("[.][^.]*$", "", name)
        registerS3method(generic, sub(".*[.]", "", name), scope[[name]], baseenv())
    }
}

need <- function(package) {
    if (!requireNamespace(package, quietly = TRUE)) {
        fail("R lacks ", package, ". Install it there: BiocManager::install('", package, "').")
    }
}

utf8 <- function(text) {
    text[] <- iconv(enc2utf8(text), "UTF-8", "UTF-8", sub = "byte")
    text
}

with_attributes <- function(x, attributes) {
    attributes(x) <- attributes
    x
}

new_sparse <- function(indices, starts, values, shape) {
    need("Matrix")
    class <- if (is.logical(values)) "lgCMatrix" else "dgCMatrix"
    class <- methods::getClass(class, where = asNamespace("Matrix"))
    methods::new(class, i = indices, p = starts, x = values, Dim = shape)
}

# The content decides, because save() and saveRDS() are often given each other's endings.
read_objects <- function(path) {
    file <- gzfile(path, "rb")
    on.exit(close(file))
    if (identical(readBin(file, "raw", 2), charToRaw("RD"))) {
        workspace <- new.env()
        return(mget(load(path, workspace), workspace))
    }
    object <- tryCatch(readRDS(path), error = function(error) {
        fail("It is damaged, or was not saved by R (", conditionMessage(error), ").")
    })
    if (is.list(object) && !is.object(object)) object else list(object)
}

read_object <- function(path, name, argument) {
    objects <- read_objects(path)
    usable <- !is.na(vapply(objects, kind_of, ""))
    if (is.null(name) && length(objects) == 1) {
        chosen <- 1
    } else {
        chosen <- which(if (is.null(name)) usable else names(objects) == name)
    }
    if (length(chosen) != 1) {
        fail(
            if (is.null(name)) "It does not hold just one data set." else "It has no such object.",
            " Choose with ", argument, ". Its data sets are: ", listing(names(objects)[usable]), "."
        )
    }
    container_kind(objects[[chosen]])
    list(objects[[chosen]], as.character(names(objects)[chosen]))
}

write_object <- function(x, path, is_workspace, name) {
    # Its reader may lack eelmbio, without which S4 methods would not know the marks' class.
    if (is_marked(x)) {
        x <- `attr<-`(unmarked(x), "eelm_fills", marks_of(x))
    }
    if (is_workspace) {
        save(list = name, file = path, envir = list2env(stats::setNames(list(x), name)))
    } else {
        saveRDS(x, path)
    }
}
