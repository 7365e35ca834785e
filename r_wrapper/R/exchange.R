# The files in which values pass between R and Python. eelm_bio/_worker/exchange.py is the other
# end, and describes them.

value_types <- c("NULL", "logical", "integer", "double", "character", "raw", "list")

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
    attributes <- attributes(value)
    attributes <- attributes[names(attributes) %in% c("names", "dim", "levels")]
    attributes$ordered <- if (is.ordered(value)) TRUE
    type <- typeof(value)
    writeBin(c(match(type, value_types) - 1, length(unclass(value)), length(attributes)), file)
    switch(type,
        list = for (item in unclass(value)) write_value(item, file),
        character = write_texts(as.vector(value), file),
        write_numbers(value, file)
    )
    if (length(attributes) > 0) {
        for (part in c(list(names(attributes)), attributes)) write_value(part, file)
    }
}

write_texts <- function(texts, file) {
    write_value(which(is.na(texts)), file)
    write_value(writeBin(enc2utf8(texts), raw(), useBytes = TRUE), file)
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
    for (name in if (header[3] > 0) read_value(file)) {
        attr(value, name) <- read_value(file)
    }
    value
}

read_texts <- function(file, length) {
    count <- read_value(file)
    texts <- readBin(read_value(file), "character", count)
    Encoding(texts) <- "UTF-8"
    texts[readBin(file, "integer", length)]
}
