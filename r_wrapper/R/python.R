# The one crossing into Python: a child process that is kept for a while between calls.

# Children by R's process ID: a fork of R inherits its parent's child, and must start its own.
workers <- new.env(parent = emptyenv())

# A child quits after this long without work. Well before that, R stops relying on it.
idle_seconds <- 120

own_version <- function() {
    unname(getNamespaceVersion("eelmbio"))
}

# R puts system folders on the library path, where a child Python would find the wrong libpython.
python_environment <- function() {
    script <- file.path(paste0(R.home("etc"), Sys.getenv("R_ARCH")), "ldpaths")
    path <- Sys.getenv("LD_LIBRARY_PATH")
    # In any other locale, one variable that is not valid text makes this fail.
    variables <- withr::with_locale(c(LC_CTYPE = "C"), Sys.getenv())
    if (nzchar(path) && file.exists(script)) {
        added <- processx::run(
            "/bin/sh", c("-c", 'LD_LIBRARY_PATH=; . "$0"; printf %s "$LD_LIBRARY_PATH"', script)
        )$stdout
        folders <- strsplit(c(path, added), ":", fixed = TRUE)
        variables[["LD_LIBRARY_PATH"]] <- paste(setdiff(folders[[1]], folders[[2]]), collapse = ":")
    }
    stats::setNames(as.character(variables), names(variables))
}

chosen_python <- function() {
    named <- Sys.getenv("EELM_PYTHON")
    if (!nzchar(named)) {
        python <- environment_python(environment_folder())
        if (!file.exists(python)) {
            fail("The Python side of eelmbio is not set up yet. Run installEelm(), once.")
        }
        return(python)
    }
    python <- find_program(named)
    if (is.na(python)) {
        fail("EELM_PYTHON is ", listing(named), ", which is no program. ", remedy())
    }
    python
}

# The path keeps its links: a virtual environment's interpreter is one.
find_program <- function(name) {
    path <- if (basename(name) == name) unname(Sys.which(name)) else path.expand(name)
    if (utils::file_test("-f", path) && file.access(path, 1) == 0) path else NA_character_
}

remedy <- function() {
    if (!nzchar(Sys.getenv("EELM_PYTHON"))) {
        return("Run installEelm().")
    }
    paste0(
        "Set EELM_PYTHON to a Python that has eelm_bio ", own_version(),
        ", or unset it and run installEelm()."
    )
}

start_worker <- function(python) {
    arguments <- c("-P", "-X", "utf8", "-m", "eelm_bio._worker", Sys.getpid(), idle_seconds)
    worker <- new.env(parent = emptyenv())
    worker$python <- python
    # processx draws a name for each process from R's random numbers.
    worker$process <- withr::with_preserve_seed(processx::process$new(
        python, arguments,
        stdin = "|", stdout = "|", stderr = "|", env = python_environment(),
        encoding = "UTF-8", windows_hide_window = TRUE
    ))
    worker
}

own_key <- function() {
    as.character(Sys.getpid())
}

current_worker <- function(python) {
    worker <- workers[[own_key()]]
    usable <- !is.null(worker) && worker$python == python && worker$process$is_alive() &&
        difftime(Sys.time(), worker$last_used, units = "secs") < idle_seconds / 2
    if (!usable) {
        stop_worker()
        workers[[own_key()]] <- start_worker(python)
    }
    workers[[own_key()]]
}

stop_worker <- function() {
    worker <- workers[[own_key()]]
    if (!is.null(worker)) {
        workers[[own_key()]] <- NULL
        worker$process$kill()
    }
}

# Otherwise processx takes the signal by which mclapply() reaps its forks, and R hangs on quitting.
.onLoad <- function(libname, pkgname) {
    withr::with_envvar(c(PROCESSX_NOTIFY_OLD_SIGCHLD = "true"), loadNamespace("processx"))
}

.onUnload <- function(libpath) {
    stop_worker()
}

# The worker's next word, or NA if it has died. Meanwhile its stderr goes to `show`.
next_word <- function(process, show) {
    repeat {
        process$poll_io(200)
        lines <- process$read_output_lines()
        said <- lines[startsWith(lines, "eelm_bio ")]
        ended <- length(said) == 0 && !process$is_incomplete_output()
        text <- if (ended) process$read_all_error() else process$read_error()
        if (nzchar(text)) {
            show(text)
        }
        if (length(said) > 0 || ended) {
            return(trimws(sub("eelm_bio ", "", said[1], fixed = TRUE)))
        }
    }
}

await_start <- function(worker) {
    output <- ""
    version <- next_word(worker$process, function(text) output <<- paste0(output, text))
    if (is.na(version)) {
        cause <- utils::tail(c("no message", strsplit(trimws(output), "\r?\n")[[1]]), 1)
        fail(worker$python, " cannot run eelm_bio (", cause, "). ", remedy())
    }
    if (version != own_version()) {
        fail(
            worker$python, " has eelm_bio ", version, ", but this is eelmbio ", own_version(), ". ",
            remedy()
        )
    }
}

# Sends the assays that Python asks for, until it is done. Returns the error that kept R from it.
await_reply <- function(worker, folder, studies) {
    say <- function(line) worker$process$write_input(paste0(line, "\n"))
    say(paste(charToRaw(enc2utf8(folder)), collapse = ""))
    problem <- NULL
    repeat {
        said <- next_word(worker$process, function(text) message(text, appendLF = FALSE))
        if (is.na(said)) {
            worker$process$wait(1000)
            fail(
                "Python stopped in mid-job with status ", worker$process$get_exit_status(), ". ",
                "The usual cause is a lack of memory: free some, or take fewer features."
            )
        }
        words <- strsplit(said, " ", fixed = TRUE)[[1]]
        if (words[1] != "send") {
            return(problem)
        }
        assays <- unname(studies[[words[2]]]$assays[as.integer(words[-(1:2)])])
        problem <- tryCatch(
            write_file(lapply(assays, dense_assay), file.path(folder, "assays")),
            error = identity
        )
        say(if (is.null(problem)) "sent" else "failed")
    }
}

# Runs a job of eelm_bio._worker.jobs on the named `studies`, which come from study_of().
call_python <- function(job, studies = list(), ...) {
    request <- given(job = job, studies = lapply(studies, `[[`, "outline"), ...)
    request <- request[lengths(request) > 0 | names(request) == "features"]
    folder <- tempfile("eelmbio", tempdir(check = TRUE))
    worker <- current_worker(chosen_python())
    reply <- NULL
    on.exit({
        if (is.null(reply)) stop_worker()
        unlink(folder, recursive = TRUE)
    })
    dir.create(folder, mode = "0700")
    write_file(request, file.path(folder, "request"))
    if (is.null(worker$last_used)) {
        await_start(worker)
    }
    problem <- await_reply(worker, folder, studies)
    reply <- read_file(file.path(folder, "reply"))
    worker$last_used <- Sys.time()
    if (!is.null(problem)) {
        stop(problem)
    }
    for (text in reply$warnings) {
        warning(warningCondition(text, class = "eelmWarning"))
    }
    if (!is.null(reply$error)) {
        fail(reply$error)
    }
    read_file(file.path(folder, "value"))
}
