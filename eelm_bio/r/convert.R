# Take a container apart into plain lists, tables and vectors, which are all that Python gets to
# see, and assemble one from such parts.

left_behind <- function(where, what) {
    warning(where, " (", what, ") cannot cross to Python and is left out.", call. = FALSE)
    quote(left_behind)
}

plain <- function(x, where) {
    if (is.null(x)) {
        NULL
    } else if (is.data.frame(x) || inherits(x, "DataFrame")) {
        plain_table(x, where, nrow(x), if (!is.data.frame(x) || .row_names_info(x) > 0) rownames(x))
    } else if (inherits(x, "sparseMatrix")) {
        general <- methods::as(methods::as(x, "CsparseMatrix"), "generalMatrix")
        methods::as(general, if (inherits(x, "dMatrix")) "dMatrix" else "lMatrix")
    } else if (inherits(x, c("Matrix", "DelayedMatrix", "LinearEmbeddingMatrix"))) {
        as.matrix(x)
    } else if (inherits(x, "Rle")) {
        plain(S4Vectors::decode(x), where)
    } else if (inherits(x, "POSIXlt")) {
        as.POSIXct(x)
    } else if (inherits(x, "SimpleList") || (is.list(x) && !is.object(x) && is.null(dim(x)))) {
        plain_list(as.list(x), where)
    } else {
        plain_vector(x, where)
    }
}

plain_vector <- function(x, where) {
    types <- c("logical", "integer", "double", "character")
    text_grid_with_gaps <- is.character(x) && is.array(x) && anyNA(x)
    if (!typeof(x) %in% types || isS4(x) || inherits(x, "integer64") || text_grid_with_gaps) {
        return(left_behind(where, class(x)[1]))
    }
    if (is.factor(x)) {
        kept <- levels(x)[!is.na(levels(x))]
        return(factor(x, levels = kept, labels = utf8(kept), ordered = is.ordered(x)))
    }
    if (is.character(x)) utf8(x) else x
}

plain_list <- function(x, where, convert = plain) {
    labels <- if (is.null(names(x))) seq_along(x) else names(x)
    x[] <- lapply(seq_along(x), function(i) convert(x[[i]], paste0(where, "$", labels[i])))
    x[!vapply(x, is.symbol, NA)]
}

plain_table <- function(x, where, rows, row_names = NULL) {
    plain_column <- function(column, where) {
        listed <- (is.list(column) && !inherits(column, "POSIXlt")) || inherits(column, "List")
        if (listed || length(column) != rows) {
            return(left_behind(where, if (listed) "a list column" else "a matrix column"))
        }
        column <- plain(column, where)
        if (is.symbol(column)) column else unname(`dim<-`(column, NULL))
    }
    columns <- plain_list(as.list(x), where, plain_column)
    row_names <- if (is.null(row_names)) .set_row_names(rows) else utf8(row_names)
    with_attributes(columns, list(
        names = as.character(names(columns)), class = "data.frame", row.names = row_names
    ))
}

plain_assay <- function(x, where) {
    if (length(dim(x)) != 2) {
        return(left_behind(where, "not two-dimensional"))
    }
    x <- plain(if (is.data.frame(x) || inherits(x, "DataFrame")) as.matrix(x) else x, where)
    if (is.matrix(x)) unname(x) else x
}

warn_of_slots <- function(x, known) {
    for (slot in setdiff(methods::slotNames(x), methods::slotNames(known))) {
        left_behind(paste0("The slot ", slot), paste("of a", class(x)))
    }
}

expressionset_parts <- function(x) {
    warn_of_slots(x, "ExpressionSet")
    experiment <- Biobase::experimentData(x)
    slots <- setdiff(methods::slotNames(experiment), ".__classVersion__")
    protocol <- Biobase::protocolData(x)
    tables <- list(samples = Biobase::phenoData(x), features = Biobase::featureData(x))
    tables$protocol <- protocol
    list(
        obsm = if (ncol(protocol) > 0) list(protocolData = Biobase::pData(protocol)),
        about = list(
            annotation = Biobase::annotation(x),
            experimentData = sapply(slots, methods::slot, object = experiment, simplify = FALSE),
            descriptions = lapply(tables, Biobase::varMetadata),
            dimLabels = lapply(tables, Biobase::dimLabels)
        )
    )
}

summarizedexperiment_parts <- function(x) {
    known <- c("SingleCellExperiment", "RangedSummarizedExperiment", "SummarizedExperiment")
    class <- Find(function(class) methods::is(x, class), known)
    warn_of_slots(x, class)
    tables <- list(samples = sample_table(x), features = feature_table(x))
    descriptions <- Filter(length, lapply(tables, S4Vectors::mcols))
    parts <- list(about = list(class = class, descriptions = descriptions))
    ranges <- SummarizedExperiment::rowRanges(x)
    if (inherits(ranges, "GRanges")) {
        bare <- GenomicRanges::granges(ranges, use.names = FALSE)
        parts$varm$rowRanges <- GenomicRanges::as.data.frame(bare)
        parts$about$seqinfo <- GenomicRanges::as.data.frame(GenomeInfoDb::seqinfo(ranges))
    } else if (!is.null(ranges) && any(S4Vectors::elementNROWS(ranges) > 0)) {
        left_behind("rowRanges", class(ranges))
    }
    if (class == "SingleCellExperiment") {
        parts$obsm <- as.list(SingleCellExperiment::reducedDims(x, withDimnames = FALSE))
        parts$about$mainExpName <- SingleCellExperiment::mainExpName(x)
        for (part in c("altExp", "colPair", "rowPair")) {
            for (name in getExportedValue("SingleCellExperiment", paste0(part, "Names"))(x)) {
                left_behind(name, part)
            }
        }
    }
    parts
}

# With the assays of `contents` at `positions`. A tool gets only the two tables and our own metadata.
take_apart <- function(x, contents, positions, for_tool = FALSE) {
    kind <- container_kind(x)
    assays <- contents$assays[positions]
    values <- assays[[1]]
    if (length(dim(values)) != 2 || is.character(values) || typeof(values) == "list") {
        fail("The values must be a matrix of numbers. Move text to the annotations.")
    }
    more <- if (!for_tool) {
        switch(kind,
            ExpressionSet = expressionset_parts(x),
            SummarizedExperiment = summarizedexperiment_parts(x),
            data.frame = list(about = list(columns = names(x), named = .row_names_info(x) > 0))
        )
    }
    labels <- if (kind == "ExpressionSet") c("pData", "fData") else c("colData", "rowData")
    metadata <- if (for_tool) outline_of(contents)$metadata else contents$metadata
    list(
        kind = kind,
        assays = plain_list(assays, "assays", plain_assay),
        samples = plain_table(sample_table(x), labels[1], ncol(values), colnames(values)),
        features = plain_table(feature_table(x), labels[2], nrow(values), rownames(values)),
        obsm = plain_list(as.list(more$obsm), "reducedDims"),
        varm = plain_list(as.list(more$varm), "rowRanges"),
        metadata = plain_list(metadata, "metadata"),
        about = plain_list(as.list(more$about), kind)
    )
}

# Assembling --------------------------------------------------------------------------------------

row_names <- function(table) {
    names <- attr(table, "row.names")
    if (is.character(names)) names
}

with_unique_rows <- function(table, what) {
    names <- row_names(table)
    if (identical(names, as.character(seq_len(nrow(table))))) {
        rownames(table) <- NULL
    } else if (anyDuplicated(names)) {
        warning(
            "R needs unique ", what, " names here, so repeats of ",
            listing(unique(names[duplicated(names)]), 8), " were numbered.", call. = FALSE
        )
        table <- structure(table, row.names = make.unique(names))
    }
    table
}

named_assays <- function(parts) {
    names <- list(row_names(parts$features), row_names(parts$samples))
    if (length(unlist(names)) == 0) parts$assays else lapply(parts$assays, `dimnames<-`, names)
}

# One row for each column of `table`, which may have gained and lost columns in Python.
descriptions_of <- function(table, descriptions) {
    rows <- descriptions[match(names(table), rownames(descriptions)), , drop = FALSE]
    `rownames<-`(rows, make.unique(names(table)))
}

annotated_frame <- function(table, about, which, labels) {
    frame <- Biobase::AnnotatedDataFrame(table, dimLabels = c(about$dimLabels[[which]], labels)[1:2])
    descriptions <- about$descriptions[[which]]
    if ("labelDescription" %in% names(descriptions)) {
        Biobase::varMetadata(frame) <- descriptions_of(table, descriptions)
    }
    frame
}

assemble_expressionset <- function(parts) {
    need("Biobase")
    about <- parts$about
    parts$samples <- with_unique_rows(parts$samples, "sample")
    parts$features <- with_unique_rows(parts$features, "feature")
    names <- list(rownames(parts$features), rownames(parts$samples))
    assays <- lapply(parts$assays, function(values) `dimnames<-`(as.matrix(values), names))
    names(assays) <- make.unique(c("exprs", sub("^$", "assay", names(assays)[-1])))
    protocol <- parts$samples[0]
    protocol[names(parts$obsm$protocolData)] <- as.list(parts$obsm$protocolData)
    experiment <- Biobase::MIAME()
    for (slot in names(about$experimentData)) {
        if (methods::.hasSlot(experiment, slot)) {
            methods::slot(experiment, slot) <- about$experimentData[[slot]]
        } else if (length(about$experimentData[[slot]]) > 0) {
            experiment@other[[slot]] <- about$experimentData[[slot]]
        }
    }
    sample_labels <- c("sampleNames", "sampleColumns")
    storage <- list2env(assays, parent = emptyenv())
    lockEnvironment(storage, bindings = TRUE)
    x <- Biobase::ExpressionSet(
        storage,
        phenoData = annotated_frame(parts$samples, about, "samples", sample_labels),
        featureData = annotated_frame(
            parts$features, about, "features", c("featureNames", "featureColumns")
        ),
        protocolData = annotated_frame(protocol, about, "protocol", sample_labels),
        experimentData = experiment,
        annotation = as.character(about$annotation)
    )
    attr(x, "metadata") <- if (length(parts$metadata) > 0) parts$metadata
    x
}

described_frame <- function(table, descriptions) {
    frame <- S4Vectors::make_zero_col_DFrame(nrow(table))
    if (length(table) > 0) {
        frame <- S4Vectors::DataFrame(as.list(table), check.names = FALSE)
        names(frame) <- names(table)
    }
    if (length(table) > 0 && !is.null(descriptions)) {
        descriptions <- as.list(descriptions_of(table, descriptions))
        S4Vectors::mcols(frame) <- S4Vectors::DataFrame(descriptions, check.names = FALSE)
    }
    `rownames<-`(frame, row_names(table))
}

assemble_summarizedexperiment <- function(parts) {
    need("SummarizedExperiment")
    about <- parts$about
    x <- SummarizedExperiment::SummarizedExperiment(
        named_assays(parts),
        colData = described_frame(parts$samples, about$descriptions$samples),
        metadata = c(parts$metadata, about[names(about) %in% c("annotation", "experimentData")])
    )
    ranges <- parts$varm$rowRanges
    if (!is.null(ranges)) {
        genome <- about$seqinfo
        SummarizedExperiment::rowRanges(x) <- GenomicRanges::GRanges(
            ranges$seqnames, IRanges::IRanges(ranges$start, ranges$end, names = rownames(x)),
            ranges$strand,
            seqinfo = if (!is.null(genome)) {
                GenomeInfoDb::Seqinfo(
                    rownames(genome), genome$seqlengths, genome$isCircular, genome$genome
                )
            }
        )
    } else if (!is.null(about$class) && about$class != "SummarizedExperiment") {
        x <- methods::as(x, "RangedSummarizedExperiment")
    }
    SummarizedExperiment::rowData(x) <- described_frame(parts$features, about$descriptions$features)
    if (identical(about$class, "SingleCellExperiment") || length(parts$obsm) > 0) {
        need("SingleCellExperiment")
        x <- methods::as(x, "SingleCellExperiment")
        SingleCellExperiment::reducedDims(x, withDimnames = FALSE) <- parts$obsm
        SingleCellExperiment::mainExpName(x) <- about$mainExpName
    }
    x
}

assemble_frame <- function(parts) {
    values <- as.matrix(parts$assays[[1]])
    samples <- lapply(seq_len(ncol(values)), function(i) values[, i])
    # A new numeric annotation would be taken for a sample.
    features <- as.list(parts$features)
    kept <- names(features) %in% parts$about$columns | !vapply(features, is.numeric, NA)
    annotations <- features[kept]
    columns <- c(annotations, stats::setNames(samples, row_names(parts$samples)))
    frame <- list2DF(columns[order(match(names(columns), parts$about$columns))], nrow(values))
    if (isTRUE(parts$about$named)) {
        rownames(frame) <- rownames(with_unique_rows(parts$features, "feature"))
    }
    frame
}

assemble <- function(kind, parts) {
    switch(kind,
        ExpressionSet = assemble_expressionset(parts),
        SummarizedExperiment = assemble_summarizedexperiment(parts),
        data.frame = assemble_frame(parts),
        matrix = named_assays(parts)[[1]]
    )
}

# The caller's container with further columns on its samples and features.
with_columns <- function(x, samples, features) {
    if (container_kind(x) == "ExpressionSet") {
        for (name in names(samples)) Biobase::phenoData(x)[[name]] <- samples[[name]]
        for (name in names(features)) Biobase::featureData(x)[[name]] <- features[[name]]
    } else {
        SummarizedExperiment::colData(x)[names(samples)] <- as.list(samples)
        SummarizedExperiment::rowData(x)[names(features)] <- as.list(features)
    }
    x
}
