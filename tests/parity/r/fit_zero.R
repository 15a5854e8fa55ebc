# Zero-inflated and hurdle models.

# One row's log-likelihood and its exact derivatives, in the count predictor `a`, the zero
# predictor `z` and log(theta) `t`.
zero_row_loglik <- function(kind, family) {
  count <- switch(family,
    poisson = list(at_0 = quote(exp(-exp(a))), log_at_y = quote(y * a - exp(a) - lgamma(y + 1))),
    negbin = list(at_0 = quote(exp(-exp(t) * log1p(exp(a - t)))),
                  log_at_y = quote(lgamma(y + exp(t)) - lgamma(exp(t)) - lgamma(y + 1) + y * (a - t) -
                                     (y + exp(t)) * log1p(exp(a - t)))))
  row <- switch(kind,
    zeroinfl = quote(is_0 * log(exp(z) + at_0) + (1 - is_0) * log_at_y - log1p(exp(z))),
    hurdle = quote((1 - is_0) * (z + log_at_y - log(1 - at_0)) - log1p(exp(z))))
  deriv(do.call(substitute, list(row, count)), c("a", "z", "t"), c("a", "z", "t", "y", "is_0"), hessian = TRUE)
}

fit_zero <- function(kind, source, formula, family = "poisson", ...) {
  m <- spell(start_model(source, formula, ...), kind, list(family = family), paste0("pscl::", kind),
             sprintf("dist = '%s'", family))
  row_loglik <- zero_row_loglik(kind, family)
  sides <- function(formula) paste(sub("~.*", "~", formula), strsplit(sub(".*~", "", formula), "|", fixed = TRUE)[[1]])
  solve_for <- function(formula) {
    fitter <- getExportedValue("pscl", kind)
    rough <- do.call(call_r, list(m, fitter, formula, dist = family, reltol = 1e-14))
    Xs <- lapply(sides(formula), function(f) design(as.formula(f), m$d))
    if (family == "negbin") Xs[[3]] <- matrix(1, nrow(m$d))
    y <- attr(Xs[[1]], "y")
    ks <- seq_along(Xs)
    part <- rep(ks, sapply(Xs, ncol))
    fit <- newton(unname(c(coef(rough), if (family == "negbin") log(rough$theta))), function(b) {
      eta <- lapply(ks, function(k) drop(Xs[[k]] %*% b[part == k]) + (attr(Xs[[k]], "offset") %or% 0))
      l <- row_loglik(eta[[1]] + m$o, eta[[2]], if (family == "negbin") eta[[3]] else 0, y, y == 0)
      block <- function(j, k) -crossprod(Xs[[j]], m$w * attr(l, "hessian")[, j, k] * Xs[[k]])
      list(loglik = sum(m$w * l),
           gradient = unlist(lapply(ks, function(k) crossprod(Xs[[k]], m$w * attr(l, "gradient")[, k]))),
           information = do.call(rbind, lapply(ks, function(j) do.call(cbind, lapply(ks, block, j = j)))))
    })
    agree(fit$loglik, logLik(rough), 1e-7)
    agree(sqrt(diag(fit$vcov))[part < 3], sqrt(diag(vcov(rough))), 2e-2)
    rough$coefficients[c("count", "zero")] <- split(fit$b, part)[1:2]
    if (family == "negbin") rough$theta[] <- exp(fit$b[part == 3])
    c(fit, list(pscl = rough, Xs = Xs[1:2], part = part[part < 3], y = y))
  }
  fit <- solve_for(formula)
  m$Xs <- setNames(fit$Xs, sides(formula))
  m <- absorb_newton(m, fit, unlist(lapply(fit$Xs, colnames)), c("count", "zero")[fit$part])
  if (family == "negbin") m$numbers["theta"] <- fit$pscl$theta
  m$loglik_of <- function(formula) as_loglik(solve_for(formula))
  m$predict <- function(rows) predict(fit$pscl, rows, type = "response")
  m$residuals <- function(type) {
    mean <- m$predict(m$d)
    mu <- predict(fit$pscl, m$d, type = "count")
    variance <- mean * (1 + mu + mu / (fit$pscl$theta %or% Inf)) - mean^2
    (fit$y - mean) * switch(type, response = 1, pearson = sqrt(m$w / variance))
  }
  m
}
