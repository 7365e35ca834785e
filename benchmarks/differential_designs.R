# Rscript differential_designs.R STUDIES RESULTS, from differential_designs.py.
# Each file in STUDIES gets a file of the same name in RESULTS.
library(limma)
folders <- commandArgs(TRUE)

# The tested columns are the design's last: lmFit then gives NA where gaps leave them inestimable.
read_study <- function(path) {
    file <- file(path, "rb")
    on.exit(close(file))
    take <- function(n) readBin(file, "double", n, size = 4)
    n <- as.list(setNames(take(6), c("samples", "features", "units", "columns", "tested", "counts")))
    list(
        counts = n$counts == 1,
        tested = tail(seq_len(n$columns), n$tested),
        unit = take(n$samples),
        design = t(matrix(take(n$units * n$columns), n$columns)),
        values = matrix(take(n$samples * n$features), n$features)
    )
}

analyse <- function(study) {
    values <- study$values
    if (study$counts) {
        values <- edgeR::sumTechReps(values, study$unit)
        kept <- edgeR::filterByExpr(values, study$design)
        libraries <- edgeR::calcNormFactors(edgeR::DGEList(values[kept, ]))
        fit <- eBayes(lmFit(voom(libraries, study$design), study$design))
    } else {
        # A plain median rises in a sample that has lost its low values, and limma would pay for it.
        medians <- apply(values - rowMeans(values, na.rm = TRUE), 2, median, na.rm = TRUE)
        values <- avearrays(sweep(values, 2, medians), study$unit)
        kept <- rowSums(!is.na(values)) > 1
        fit <- eBayes(suppressWarnings(lmFit(values[kept, ], study$design)), trend = TRUE)
    }
    table <- topTable(fit, study$tested, number = Inf, sort.by = "none", confint = TRUE)
    result <- matrix(NaN, nrow(values), 5)
    result[kept, 1:2] <- cbind(table$P.Value, table$adj.P.Val)
    if (length(study$tested) == 1) result[kept, 3:5] <- cbind(table$logFC, table$CI.L, table$CI.R)
    replace(result, is.na(result), NaN)
}

for (name in list.files(folders[1])) {
    result <- analyse(read_study(file.path(folders[1], name)))
    writeBin(as.vector(t(result)), file.path(folders[2], name))
}
