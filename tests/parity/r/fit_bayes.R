# Posteriors by quadrature, and their check maker.

prior <- function(py, df, loc, scale) list(py = py, log_density = function(b) dt((b - loc) / scale, df, log = TRUE))
normal <- function(loc, scale) prior(code("lf.Normal(%s, %s)", loc, scale), Inf, loc, scale)
student_t <- function(df, loc, scale) prior(code("lf.StudentT(%s, %s, %s)", df, loc, scale), df, loc, scale)
cauchy <- function(loc, scale) prior(code("lf.Cauchy(%s, %s)", loc, scale), 1, loc, scale)

# An intercept and one slope. The trapezoid rule runs on a sinh-spaced grid around the mode, twice.
fit_bayes <- function(source, formula, family, slope, intercept, ...) {
  m <- spell(start_model(source, formula, ...), "bayes",
             list(family = family, prior = slope$py, intercept_prior = intercept$py, seed = 1),
             "quadrature", paste("family =", family))
  X <- m$X <- design(as.formula(formula), m$d)
  y <- attr(X, "y")
  if (is.factor(y)) y <- as.integer(y) - 1
  trials <- if (is.matrix(y)) rowSums(y) else 1
  y <- as.matrix(y)[, 1]
  log_posterior <- function(B) {
    eta <- X %*% B + m$o + (attr(X, "offset") %or% 0)
    cumulant <- switch(family, poisson = exp(eta), binomial = -trials * plogis(-eta, log.p = TRUE))
    colSums(m$w * (y * eta - cumulant)) + intercept$log_density(B[1, ]) + slope$log_density(B[2, ])
  }
  mode <- optim(c(0, 0), function(b) -log_posterior(matrix(b)), control = list(reltol = 1e-12, maxit = 5000), hessian = TRUE)
  moments <- function(reach, points) {
    u <- as.matrix(expand.grid(rep(list(seq(-reach, reach, length.out = points)), 2)))
    B <- mode$par + t(chol(solve(mode$hessian))) %*% t(sinh(u))
    mass <- exp(log_posterior(B) + mode$value) * cosh(u[, 1]) * cosh(u[, 2])
    mass <- mass / sum(mass)
    mean <- drop(B %*% mass)
    variance <- drop((B - mean)^2 %*% mass)
    list(mean = mean, sd = sqrt(variance), kurtosis = drop((B - mean)^4 %*% mass) / variance^2)
  }
  m$posterior <- moments(6, 241)
  agree(unlist(moments(5, 151)[1:2]), unlist(m$posterior[1:2]), 1e-4)
  m
}

# Four Monte Carlo standard errors at an effective sample size of 1000.
posterior <- function(m) {
  c(exactly("len(fit.draws)", 4000), do.call(c, lapply(1:2, function(j) with(m$posterior, {
    at <- function(name) sprintf("fit.%s['%s']", name, colnames(m$X)[j])
    c(check(at("coef"), unname(mean[j]), rtol = 0, atol = 4 * sd[[j]] / sqrt(1000), digits = 6),
      check(at("se"), unname(sd[j]), rtol = 4 * sqrt((kurtosis[[j]] - 1) / 4000), atol = 0, digits = 6))
  }))))
}
