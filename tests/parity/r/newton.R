# Newton's method, for models whose R packages stop short of the optimum.

# `parts(b)` gives the log-likelihood, its gradient and the observed information.
newton <- function(b, parts) {
  for (i in 1:100) {
    at <- parts(b)
    vcov <- chol2inv(chol(at$information))
    move <- drop(vcov %*% at$gradient)
    if (max(abs(move) / sqrt(diag(vcov))) < 1e-10) return(list(b = b, vcov = vcov, loglik = at$loglik))
    b <- b + move
  }
  stop("the reference fit did not converge")
}

absorb_newton <- function(m, fit, names, groups = NULL) {
  kept <- seq_along(names)
  m$k <- length(fit$b)
  m$coef <- setNames(fit$b[kept], names)
  m$groups <- groups
  m$vcov <- fit$vcov[kept, kept]
  m$se <- sqrt(diag(m$vcov))
  m$df <- Inf
  m$numbers <- c(loglik = fit$loglik, aic = 2 * m$k - 2 * fit$loglik)
  # R's packages disagree on whether weights count as observations.
  if (is.null(m$weights)) m$numbers[c("nobs", "bic")] <- c(nrow(m$d), log(nrow(m$d)) * m$k - 2 * fit$loglik)
  m
}
as_loglik <- function(fit) structure(fit$loglik, df = length(fit$b))
