# Check makers: intervals for new rows, and marginal effects.

intervals <- function(m, level = NULL, kind = NULL) {
  if (inherits(m$fit, "glm")) {
    link <- predict(m$fit, m$new, se.fit = TRUE, dispersion = m$dispersion)
    half <- qt((1 + (level %or% 0.95)) / 2, m$df) * link$se.fit
    ends <- lapply(list(link$fit - half, link$fit + half), m$fit$family$linkinv)
    response <- predict(m$fit, m$new, "response", se.fit = TRUE, dispersion = m$dispersion)
    want <- list(estimate = response$fit, se = response$se.fit, lower = do.call(pmin, ends), upper = do.call(pmax, ends))
  } else {
    r <- predict(m$fit, m$new, se.fit = TRUE, interval = kind %or% "confidence", level = level %or% 0.95)
    want <- list(estimate = r$fit[, "fit"], se = r$se.fit, lower = r$fit[, "lwr"], upper = r$fit[, "upr"])
    if (!is.null(kind)) want$se <- NULL
  }
  call <- py_call("fit.interval", "new", kind = kind, level = level)
  do.call(c, lapply(names(want), function(column) scaled(sprintf("%s['%s']", call, column), want[[column]])))
}

# Average marginal effects in a model without interactions: the mean slope for a numeric column,
# the mean change from the base level for a factor level. Standard errors by the delta method.
marginal <- function(m, kind = NULL) {
  X <- m$X
  family <- m$fit$family
  o <- m$fit$offset %or% 0
  term <- attr(X, "assign")
  is_level <- grepl("[T.", colnames(X), fixed = TRUE)
  mean_at <- function(b, j, value) {
    X[, term == term[j]] <- 0
    X[, j] <- value
    mean(family$linkinv(drop(X %*% b) + o))
  }
  js <- which(if (is.null(kind)) term > 0 else is_level)
  effect <- function(b) sapply(js, function(j) {
    if (!is.null(kind)) log(mean_at(b, j, 1) / mean_at(b, j, 0))
    else if (is_level[j]) mean_at(b, j, 1) - mean_at(b, j, 0)
    else b[j] * mean(family$mu.eta(drop(X %*% b) + o))
  })
  J <- numDeriv::jacobian(function(t) effect(m$coef + (t - 1) * m$se), rep(1, ncol(X)), method.args = list(d = 0.01))
  estimate <- unname(effect(m$coef))
  se <- sqrt(diag(J %*% cov2cor(m$vcov) %*% t(J)))
  shown <- if (is.null(kind)) identity else exp
  want <- list(estimate = shown(estimate), se = if (is.null(kind)) se, p = 2 * pnorm(-abs(estimate / se)),
               lower = shown(estimate - qnorm(0.975) * se), upper = shown(estimate + qnorm(0.975) * se))
  stopifnot(m$df == Inf)
  do.call(c, lapply(names(Filter(Negate(is.null), want)), function(column) {
    expr <- sprintf("%s.loc[%s, '%s']", py_call("fit.effects", NULL, kind = kind), py_list(colnames(X)[js]), column)
    if (column == "p") p_value(expr, vector_of(want$p)) else check(expr, vector_of(want[[column]]), atol = 1e-6 * min(se))
  }))
}
