#' Fill gaps in omics matrices and classify their samples
#'
#' Run [installEelm()] once. Then [eelmImpute()] fills gaps, [compareImputers()] shows whether
#' another method would do better on your data, and [aslfnClassify()] trains a classifier.
#'
#' The arithmetic runs in a child Python process, which is kept for two minutes after a call and
#' ends with R. Its errors have the class `eelmError` and its warnings `eelmWarning`. Progress
#' arrives as messages, which [suppressMessages()] hides.
#'
#' @importFrom methods setOldClass
#' @importFrom stats predict
#' @keywords internal
#' @aliases eelmbio
#' @name eelmbio-package
NULL
