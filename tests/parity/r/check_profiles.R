# Check makers: profile-likelihood intervals.

# The scaled deviance, minimised with coefficient j held at `value`.
glm_profile <- function(m) {
  fit <- m$fit
  function(j, value) {
    exact_fit(m$X[, -j, drop = FALSE], fit$y, weights = fit$prior.weights, family = fit$family,
              offset = (fit$offset %or% 0) + value * m$X[, j])$deviance / m$dispersion
  }
}

# The same for Firth's logistic regression, whose penalty is that of the whole model.
firth_profile <- function(m) {
  X <- m$X
  y <- m$fit$y
  w <- m$fit$prior.weights
  stopifnot(m$fit$family$link == "logit")
  function(j, value) {
    full <- function(free) append(free, value, j - 1)
    root <- function(p) qr(X * sqrt(w * p * (1 - p)))
    objective <- function(free) {
      eta <- drop(X %*% full(free))
      -2 * sum(w * (y * eta - log1p(exp(eta)))) - 2 * sum(log(abs(diag(qr.R(root(plogis(eta)))))))
    }
    gradient <- function(free) {
      p <- plogis(drop(X %*% full(free)))
      -2 * drop(crossprod(X[, -j], w * (y - p) + rowSums(qr.Q(root(p))^2) * (0.5 - p)))
    }
    from <- (m$coef + m$vcov[, j] / m$vcov[j, j] * (value - m$coef[j]))[-j]
    optim(from, objective, gradient, method = "BFGS",
          control = list(reltol = 1e-15, maxit = 2000, parscale = m$se[-j]))$value
  }
}

profile_limits <- function(m, level = NULL) {
  profile <- m[["profile"]] %or% if (isTRUE(m$firth)) firth_profile(m) else glm_profile(m)
  js <- m$profiled %or% seq_along(m$coef)
  table <- py_call("fit.table", NULL, level = level, ci = "profile")
  slopes <- js[names(m$coef)[js] != "Intercept"]
  ratio <- sapply(slopes, function(j) profile(j, 0) - profile(j, m$coef[[j]]))
  p <- p_value(sprintf("%s.loc[%s, 'p']", table, py_list(names(m$coef)[slopes])),
               vector_of(pchisq(ratio, 1, lower.tail = FALSE)))
  c(p, do.call(c, lapply(c(-1, 1), function(side) {
    limits <- sapply(js, function(j) {
      target <- profile(j, m$coef[[j]]) + qchisq(level %or% 0.95, 1)
      at <- function(t) m$coef[[j]] + side * t * m$se[[j]]
      at(uniroot(function(t) profile(j, at(t)) - target, c(1, 3), extendInt = "upX", tol = 1e-10)$root)
    })
    expr <- sprintf("%s['%s']", table, if (side < 0) "lower" else "upper")
    if (length(js) < length(m$coef)) expr <- sprintf("%s.iloc[:%d]", expr, length(js))
    check(expr, setNames(limits, names(m$coef)[js]), atol = 10 * coef_atol(m))
  })))
}
