# What the R package adds to the core, and eelmImpute beside impute.knn.
#
#   EELM_PYTHON=/path/to/python Rscript benchmarks/r_bridge.R [overhead] [ALL]
#
# It needs eelmbio, ALL and impute installed, and no data folder.

parts <- commandArgs(TRUE)
parts <- if (length(parts) == 0) c("overhead", "ALL") else parts

seconds <- function(call) system.time(call)[["elapsed"]]
median_seconds <- function(run, times) stats::median(replicate(times, seconds(run())))
show <- function(label, ...) cat(sprintf("%-46s", label), sprintf(...), "\n")

# With nothing to fill the core only copies, so the whole call is an upper bound on the bridge.
if ("overhead" %in% parts) {
    set.seed(1)
    names <- list(paste0("gene", 1:20000), paste0("sample", 1:200))
    values <- matrix(rnorm(4e6), 20000, 200, dimnames = names)
    show("20,000 x 200, no gaps: first call", "%.2f s", seconds(eelmbio::eelmImpute(values)))
    show("  later calls", "%.2f s", median_seconds(function() eelmbio::eelmImpute(values), 7))

    before <- gc(reset = TRUE)["Vcells", "used"]
    result <- eelmbio::eelmImpute(values)
    cells <- gc()["Vcells", "max used"] - before
    show("  R's peak memory, with the result", "%.2f copies", cells / length(values))

    eset <- Biobase::ExpressionSet(values)
    show(
        "  later calls, ExpressionSet (four matrices)", "%.2f s",
        median_seconds(function() eelmbio::eelmImpute(eset), 7)
    )
    core <- paste(
        "import timeit, anndata, numpy; from eelm_bio.pp import eelm_impute",
        "x = numpy.random.default_rng(1).normal(size=(200, 20000))",
        "adatas = [anndata.AnnData(x) for _ in range(7)]",
        "print(numpy.median(timeit.repeat(lambda: eelm_impute(adatas.pop()), number=1, repeat=7)))",
        sep = "\n"
    )
    run <- processx::run(eelmbio:::chosen_python(), c("-c", core), env = eelmbio:::python_environment())
    show("  pp.eelm_impute's own share of each call", "%.2f s", as.numeric(run$stdout))
    invisible(eelmbio:::stop_worker())
}

if ("ALL" %in% parts) {
    data(ALL, package = "ALL")
    truth <- Biobase::exprs(ALL)
    set.seed(1)
    hidden <- runif(length(truth)) < 0.05
    Biobase::exprs(ALL)[hidden] <- NA
    methods <- list(
        eelmImpute = function() Biobase::exprs(suppressMessages(eelmbio::eelmImpute(ALL))),
        impute.knn = function() {
            utils::capture.output(result <- impute::impute.knn(Biobase::exprs(ALL)))
            result$data
        }
    )
    for (name in names(methods)) {
        first <- seconds(filled <- methods[[name]]())
        nrmse <- sqrt(mean((filled - truth)[hidden]^2)) / sd(truth[hidden])
        show(
            paste("ALL, 5% hidden:", name), "first %.2f s, later %.2f s, NRMSE %.4f",
            first, median_seconds(methods[[name]], 3), nrmse
        )
    }
}
