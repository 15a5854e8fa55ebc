# mgcv's side of smooth_optima.py, which passes a folder. Each answer is a file in it.
suppressMessages(library(mgcv))
folder <- commandArgs(TRUE)[1]

# Find the smoothing parameters whose fit has this linear predictor. There the score equals the
# penalties' pull, which is linear in them. Each round weighs the misfit by the last one's Hessian.
reproducing <- function(setup, eta, family) {
  X <- setup$X
  coef <- qr.coef(qr(X, tol = 1e-11), eta - setup$offset)
  coef[is.na(coef)] <- 0
  trials <- if (is.matrix(setup$y)) rowSums(setup$y) else 1
  y <- if (is.matrix(setup$y)) setup$y[, 1] / trials else setup$y
  slope <- family$mu.eta(eta)
  weights <- setup$w * trials * slope^2 / family$variance(family$linkinv(eta))
  residuals <- (y - family$linkinv(eta)) / slope
  score <- crossprod(X, weights * residuals)
  roots <- Map(function(S, first) {
    parts <- eigen(S, symmetric = TRUE)
    kept <- parts$values > 1e-14 * parts$values[1]
    root <- matrix(0, sum(kept), ncol(X))
    root[, first - 1 + seq_len(ncol(S))] <- t(parts$vectors[, kept]) * sqrt(parts$values[kept])
    root
  }, setup$S, setup$off)
  pulls <- sapply(roots, function(root) crossprod(root, root %*% coef))
  parts <- qr(X * sqrt(weights), LAPACK = TRUE)
  R <- qr.R(parts)[, order(parts$pivot)]
  ridge <- diag(1e-9 * max(abs(R)), ncol(R))  # mgcv may keep an aliased column.
  working <- R %*% coef + qr.qty(parts, sqrt(weights) * residuals)[seq_len(nrow(R))]
  penalised <- function(sp) {
    qr(do.call(rbind, c(list(R, ridge), Map(`*`, roots, sqrt(sp)))), LAPACK = TRUE)
  }
  # This turns a score into the change in the fit that it makes.
  change <- function(sp, right) {
    parts <- penalised(sp)
    half <- backsolve(qr.R(parts), right[parts$pivot, , drop = FALSE], transpose = TRUE)
    R[, parts$pivot] %*% backsolve(qr.R(parts), half)
  }
  typical <- sapply(roots, function(root) sum(R[, colSums(root^2) > 0]^2) / sum(root^2))
  most <- 1e8 * sapply(roots, function(root) sum(R^2) / min(rowSums(root^2)))
  # A very strong penalty's pull is mostly rounding, so the misfit comes from least squares.
  misfit <- function(logs) {
    parts <- penalised(exp(logs))
    right <- c(working, ridge %*% coef, rep(0, nrow(parts$qr) - nrow(R) - nrow(ridge)))
    log(1e-9 + sum((R %*% (qr.coef(parts, right) - coef))^2))
  }
  sp <- typical
  for (round in 1:30) {
    moves <- change(sp, cbind(score, pulls))
    sp <- pmin(abs(qr.coef(qr(moves[, -1], tol = 1e-12), moves[, 1])), most, na.rm = TRUE)
  }
  # A parameter near infinity has almost no pull to show it, so a direct search finishes the job.
  # It has local minima, most of all where the rows leave some coefficients to the penalties.
  set.seed(1)
  scattered <- replicate(20, typical * exp(rnorm(length(sp), 0, 3)), simplify = FALSE)
  best <- list(objective = Inf)
  for (start in c(list(sp, typical), scattered)) {
    found <- nlminb(log(start), misfit, upper = log(most))
    if (found$objective < best$objective) best <- found
    if (best$objective < log(2e-9)) break
  }
  exp(best$par)
}

fitted_by_mgcv <- function(job) {
  d <- read.csv(file.path(folder, paste0(job$name, ".csv")), stringsAsFactors = TRUE)
  if (is.null(d$weights)) d$weights <- 1
  formula <- as.formula(paste(job$formula, if (!is.null(d$offset)) "+ offset(offset)"))
  family <- switch(job$family, negbin = nb(job$theta), gamma = Gamma(job$link),
                   get(job$family)(job$link))
  sp <- if (!is.null(job$eta)) {
    setup <- gam(formula, family, d, weights = weights, method = "REML", fit = FALSE)
    known <- if (is.null(job$theta)) family else MASS::negative.binomial(job$theta)
    reproducing(setup, unlist(job$eta), known)
  }
  fit <- gam(formula, family, d, weights = weights, method = "REML", sp = sp)
  list(eta = fit$linear.predictors, se = as.vector(predict(fit, se.fit = TRUE)$se.fit),
       criterion = unname(fit$gcv.ubre), edf = round(sum(fit$edf), 3), sp = unname(fit$sp))
}

for (job in jsonlite::read_json(file.path(folder, "jobs.json"))) {
  file <- file.path(folder, job$answer)
  if (file.exists(file) && is.null(job$eta)) next
  answer <- tryCatch(suppressWarnings(fitted_by_mgcv(job)), error = function(e) NULL)
  writeLines(jsonlite::toJSON(answer, auto_unbox = TRUE, digits = NA, null = "null"), file)
}
