bundled <- function(name, package) {
    get(utils::data(list = name, package = package, envir = environment()))
}

with_gaps <- function(values, share = 0.05) {
    replace(values, withr::with_seed(1, stats::runif(length(values))) < share, NA)
}

suppressPackageStartupMessages(library(Biobase))
leukaemia <- bundled("ALL", "ALL")
leukaemia$lineage <- substr(leukaemia$BT, 1, 1)
small <- leukaemia[1:300, c(1:20, 109:128)]
truth <- exprs(small)
gappy <- with_gaps(truth)
exprs(small) <- gappy

as_summarized <- function(...) {
    SummarizedExperiment::SummarizedExperiment(list(...), colData = pData(small))
}

counted_as_gaps <- function(x, assay = NULL) {
    is.na(matchFeatures(x, rownames(x), assay))
}

# Runs `code` on `adata` with the public Python functions, and returns the doubles in `result`.
in_python <- function(code, x = small) {
    folder <- withr::local_tempdir()
    writeBin(as.vector(exprs(x)), file.path(folder, "values"))
    writeLines(featureNames(x), file.path(folder, "features"))
    writeLines(sampleNames(x), file.path(folder, "samples"))
    writeLines(x$lineage, file.path(folder, "labels"))
    script <- c(
        "import anndata, numpy as np, eelm_bio as eb",
        "features, labels = (open(name).read().split() for name in ('features', 'labels'))",
        "values = np.fromfile('values').reshape(len(labels), -1)",
        "adata = anndata.AnnData(np.where(np.isnan(values), np.nan, values))",
        "adata.var_names, adata.obs['lineage'] = features, labels",
        "adata.obs_names = open('samples').read().split()",
        code,
        "np.asarray(result, float).tofile('result')"
    )
    arguments <- c("-c", paste(script, collapse = "\n"))
    processx::run(chosen_python(), arguments, wd = folder, env = python_environment())
    readBin(file.path(folder, "result"), "double", 1e6)
}

# Another R session, to interrupt or to end.
start_r <- function(code, ...) {
    processx::process$new(
        file.path(R.home("bin"), "Rscript"), c("-e", paste("library(eelmbio);", code)),
        stdout = "|", stderr = "|", env = c("current", R_TESTS = "", ...)
    )
}

eventually <- function(condition, seconds = 30) {
    end <- Sys.time() + seconds
    while (!(met <- condition()) && Sys.time() < end) {
        Sys.sleep(0.05)
    }
    met
}

await_text <- function(read, pattern) {
    text <- ""
    eventually(function() grepl(pattern, text <<- paste0(text, read())))
}
