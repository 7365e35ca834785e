# The files in which values pass between R and Python. eelm_bio/_worker/exchange.py is the other
# end, and describes them.

value_types <- c("NULL", "logical", "integer", "double", "character", "raw", "list")
attribute_flags <- c(names = 1L, dim = 2L, levels = 4L, ordered = 8L)

write_file <- function(value, path) {
    file <- file(path, "wb")
    on.exit(close(file))
    write_value(value, file)
    invisible()
}

write_value <- function(value, file) {
    if (!typeof(value) %in% value_types) {
        value <- NULL
    }
    type <- typeof(value)
    attributes <- c(attributes(value), if (is.ordered(value)) list(ordered = TRUE))
    flags <- attribute_flags[names(attribute_flags) %in% names(attributes)]
    size <- if (type == "list") length(unclass(value)) else length(value)
    writeBin(c(match(type, value_types) - 1, size, sum(flags)), file)
    switch(type,
        list = for (item in unclass(value)) write_value(item, file),
        character = write_texts(as.vector(value), file),
        write_numbers(value, file)
    )
    for (name in names(flags)) write_value(attributes[[name]], file)
}

write_texts <- function(texts, file) {
    bytes <- writeBin(enc2utf8(texts), raw(), useBytes = TRUE)
    writeBin(as.double(c(length(texts), length(bytes))), file)
    writeBin(bytes, file)
    writeBin(replace(seq_along(texts), is.na(texts), NA), file)
}

# In blocks, because writeBin() copies what it is given.
write_numbers <- function(values, file, block = 2^16) {
    for (start in (seq_len(ceiling(length(values) / block)) - 1) * block) {
        writeBin(.subset(values, (start + 1):min(start + block, length(values))), file)
    }
}

read_file <- function(path) {
    file <- file(path, "rb")
    on.exit(close(file))
    read_value(file)
}

read_value <- function(file) {
    header <- readBin(file, "double", 3)
    type <- value_types[header[1] + 1]
    value <- switch(type,
        `NULL` = NULL,
        list = lapply(seq_len(header[2]), function(i) read_value(file)),
        character = read_texts(file, header[2]),
        readBin(file, type, header[2])
    )
    for (name in names(attribute_flags)[bitwAnd(attribute_flags, header[3]) > 0]) {
        attr(value, name) <- read_value(file)
    }
    value
}

read_texts <- function(file, length) {
    counts <- readBin(file, "double", 2)
    texts <- readBin(readBin(file, "raw", counts[2]), "character", counts[1])
    Encoding(texts) <- "UTF-8"
    texts[readBin(file, "integer", length)]
}
