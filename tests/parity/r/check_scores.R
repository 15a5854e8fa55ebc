# Check makers: scores for classifiers.

# `y`, `p` and `weights` are expressions in the columns, as for derive().
scores <- function(source, y, p, weights = NULL, prep = NULL) {
  m <- start_model(source, prep = c(prep, derive("y", y), derive("p", p), if (!is.null(weights)) derive("w", weights)))
  m$run <- c("from linkfit import metrics", m$run, "y, p = data['y'].to_numpy(), data['p'].to_numpy()")
  m$reference <- c(m$reference, "pROC::roc(d$y, d$p), and each score's definition")
  m$y <- m$input$y
  m$p <- m$input$p
  m$w <- if (is.null(weights)) rep(1, length(m$y)) else m$input$w
  m$call <- function(name, ...) {
    py_call(paste0("metrics.", name), c("y", "p"), ..., weights = if (!is.null(weights)) code("data['w'].to_numpy()"))
  }
  m$roc <- if (is.null(weights)) pROC::roc(m$y, m$p, levels = 0:1, direction = "<")
  m
}

ranking <- function(m) {
  event <- m$y == 1
  wins <- (sign(outer(m$p[event], m$p[!event], "-")) + 1) / 2
  auc <- weighted.mean(wins, outer(m$w[event], m$w[!event]))
  precision <- sapply(m$p[event], function(t) weighted.mean(m$y[m$p >= t], m$w[m$p >= t]))
  if (!is.null(m$roc)) agree(auc, pROC::auc(m$roc), 1e-12)
  c(check(m$call("auc"), auc), check(m$call("average_precision"), weighted.mean(precision, m$w[event])),
    if (!is.null(m$roc)) check(sprintf("tuple(%s)", m$call("auc_interval")), pROC::ci.auc(m$roc, method = "delong")[c(1, 3)]))
}

losses <- function(m) {
  c(check(m$call("brier"), weighted.mean((m$y - m$p)^2, m$w)),
    check(m$call("log_loss"), -weighted.mean(dbinom(m$y, 1, m$p, log = TRUE), m$w)))
}

confusion <- function(m, threshold = NULL) {
  stopifnot(abs(m$p - (threshold %or% 0.5)) > 1e-9)
  count <- function(y, called) sum(m$w[m$y == y & (m$p > (threshold %or% 0.5)) == called])
  want <- with(list(tp = count(1, TRUE), fp = count(0, TRUE), fn = count(1, FALSE), tn = count(0, FALSE)), {
    c(tp = tp, fp = fp, fn = fn, tn = tn, sensitivity = tp / (tp + fn), specificity = tn / (tn + fp),
      precision = tp / (tp + fp), accuracy = (tp + tn) / sum(m$w))
  })
  do.call(c, lapply(names(want), function(name) {
    check(paste0(m$call("confusion", threshold = threshold), ".", name), want[[name]])
  }))
}

# Any threshold in the best gap between two scores is right, so this checks what it achieves.
youden <- function(m) {
  at <- m$call("confusion", threshold = code(m$call("best_threshold")))
  check(sprintf("%s.sensitivity + %s.specificity", at, at), max(m$roc$sensitivities + m$roc$specificities))
}
