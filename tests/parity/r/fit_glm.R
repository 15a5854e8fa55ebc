# Linear and generalised linear models.

# glm.fit stops when the deviance settles, with the weights one step behind. This restarts it until
# the coefficients themselves stand still.
exact_fit <- function(x, y, ..., start = NULL, control = NULL) {
  for (i in 1:500) {
    fit <- suppressWarnings(glm.fit(x, y, ..., start = start, control = list(maxit = 100)))
    b <- replace(fit$coefficients, is.na(fit$coefficients), 0)
    if (i > 1 && max(abs(x %*% (b - start))) < 1e-12 * max(abs(x %*% b), 1e-3)) return(fit)
    start <- b
  }
  stop("the reference fit did not converge")
}
exact_glm <- function(m, family, formula = m$formula) {
  call_r(m, glm, formula, family = family, method = exact_fit, control = list(epsilon = 1e-14, maxit = 200))
}

negbin <- function(theta) list(r = "MASS::negative.binomial", py = "NegativeBinomial", value = theta)
tweedie <- function(power) list(r = "statmod::tweedie", py = "Tweedie", value = power)

# A family as Python source, as R source and as an R object.
as_family <- function(family, link = NULL) {
  r_link <- sprintf("link = '%s'", sub("inverse_squared", "1/mu^2", link))
  if (is.list(family)) {
    if (family$py == "Tweedie") r_link <- sprintf("link.power = %s", c(log = 0, sqrt = 0.5)[link %or% "log"])
    text <- sprintf("%s(%s)", family$r, toString(c(family$value, r_link)))
    return(list(py = code("lf.%s(%s)", family$py, family$value), text = text, r = eval(str2lang(text)),
                estimated = family$py == "Tweedie"))
  }
  name <- switch(family, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", family)
  text <- sprintf("%s(%s)", name, toString(r_link))
  list(py = family, text = text, r = eval(str2lang(text)), estimated = !family %in% c("binomial", "poisson"))
}

# Copies what the check makers need from an lm or glm object. `df` is Inf where tests are z tests.
absorb <- function(m, fit, estimated) {
  m$fit <- fit
  m$X <- design(as.formula(m$formula), m$d)
  m$df <- if (estimated) df.residual(fit) else Inf
  m$dispersion <- if (estimated) sum(residuals(fit, "pearson")^2) / m$df else 1
  m$coef <- setNames(coef(fit), colnames(m$X))
  m$warns <- names(m$coef)[is.na(m$coef)]
  m$vcov <- if (inherits(fit, "glm")) stats:::vcov.glm(fit, dispersion = m$dispersion) else vcov(fit)
  m$se <- sqrt(diag(m$vcov))
  m$numbers <- c(nobs = nobs(fit), df_resid = df.residual(fit), loglik = c(logLik(fit)), aic = AIC(fit),
                 bic = BIC(fit), deviance = deviance(fit), null_deviance = fit$null.deviance,
                 dispersion = m$dispersion)
  m$predict <- function(rows, type = "response") suppressWarnings(predict(fit, rows, type = type))
  m$residuals <- function(kind) residuals(fit, kind)
  m
}

fit_lm <- function(source, formula, ...) {
  m <- spell(start_model(source, formula, ...), "lm", NULL, "lm")
  m$refit <- function(formula) call_r(m, lm, formula)
  m <- absorb(m, m$refit(formula), estimated = TRUE)
  m$numbers["sigma"] <- sigma(m$fit)
  m
}

# GLS with AR(1) errors, by whitening; nlme::gls confirms it and gives the log-likelihood.
fit_gls <- function(source, formula, rho, scale = 1, ...) {
  m <- start_model(source, formula, ...)
  m$run <- c(m$run, "t = np.arange(len(data))", sprintf("S = %s * %s ** np.abs(t[:, None] - t)", scale, py(code("(%s)", rho))))
  m <- spell(m, "lm", list(sigma = code("S")), "nlme::gls",
             sprintf("correlation = corAR1(%s, fixed = TRUE), method = 'ML'", rho))
  X <- m$X <- design(as.formula(formula), m$d)
  L <- t(chol(scale * rho^abs(outer(seq_len(nrow(X)), seq_len(nrow(X)), "-"))))
  white <- lm(forwardsolve(L, attr(X, "y")) ~ 0 + forwardsolve(L, X))
  gls <- nlme::gls(as.formula(formula), m$d, nlme::corAR1(rho, fixed = TRUE), method = "ML")
  m$coef <- setNames(coef(white), colnames(X))
  m$vcov <- vcov(white)
  m$se <- sqrt(diag(m$vcov))
  agree(c(m$coef, m$se), c(coef(gls), sqrt(diag(vcov(gls)))), 1e-8)
  m$df <- df.residual(white)
  m$numbers <- c(nobs = nrow(X), df_resid = m$df, loglik = c(logLik(gls)), sigma = sigma(white))
  m$predict <- function(rows) drop(new_design(m, rows) %*% m$coef)
  m
}

fit_glm <- function(source, formula, family, link = NULL, ...) {
  family <- as_family(family, link)
  m <- spell(start_model(source, formula, ...), "glm", list(family = family$py, link = link), "glm",
             paste("family =", family$text))
  m$refit <- function(formula) exact_glm(m, family$r, formula)
  m <- absorb(m, m$refit(formula), family$estimated)
  # R's logLik reads these families' weights as counts of rows; linkfit's reads them as precisions.
  if (!is.null(m$weights) && family$r$family %in% c("Gamma", "inverse.gaussian")) {
    m$numbers[c("loglik", "aic", "bic")] <- NA
  }
  m
}

# Partial separation: the rows where `column` is not zero are fitted perfectly in the limit, and the
# other coefficients are those of the remaining rows.
fit_separated <- function(source, formula, family, column, limit, ...) {
  m <- spell(start_model(source, formula, ...), "glm", list(family = family), "glm",
             sprintf("family = %s, subset = `%s` == 0", family, column))
  X <- m$X <- design(as.formula(formula), m$d)
  rest <- X[, column] == 0
  y <- as.matrix(attr(X, "y"))
  o <- m$o + (attr(X, "offset") %or% 0)
  stopifnot(X[, column] >= 0, y[!rest, 1] == if (limit < 0) 0 else rowSums(y)[!rest] + (ncol(y) == 1) * (1 - y[!rest, 1]))
  fit <- glm(y[rest, ] ~ 0 + X[rest, colnames(X) != column], family, offset = o[rest], method = exact_fit)
  at <- match(column, colnames(X)) - 1
  m$coef <- setNames(append(coef(fit), limit, at), colnames(X))
  m$se <- append(sqrt(diag(vcov(fit))), NaN, at)
  m$warns <- sub("^(C\\()?(\\w+).*", "\\2", column)
  m$numbers <- c(nobs = nrow(X), loglik = c(logLik(fit)), deviance = deviance(fit))
  m$predict <- function(rows) replace(rep(as.numeric(limit > 0), nrow(X)), rest, fitted(fit))
  m
}

fit_firth <- function(source, formula, family = "binomial", link = NULL, ...) {
  family <- as_family(family, link)
  m <- spell(start_model(source, formula, ...), "glm", list(family = family$py, link = link, method = "firth"),
             "glm", sprintf("family = %s, method = brglm2::brglmFit, type = 'AS_mean'", family$text))
  fit <- suppressWarnings(call_r(m, glm, family = family$r, method = brglm2::brglmFit, type = "AS_mean",
                                 epsilon = 1e-12, maxit = 2000))
  stopifnot(fit$converged)
  m <- absorb(m, fit, estimated = FALSE)
  w <- fit$prior.weights * family$r$mu.eta(fit$linear.predictors)^2 / family$r$variance(fitted(fit))
  agree(m$vcov, solve(crossprod(m$X * sqrt(w))), 1e-8)
  m$numbers <- m$numbers[c("nobs", "df_resid", "deviance")]
  m$firth <- TRUE
  m
}

# glm.nb, with theta then taken to the root of its profile score.
exact_negbin <- function(m, link, formula) {
  o <- sprintf(" + offset(%s)", m$offset)
  m["offset"] <- list(NULL)
  rough <- suppressWarnings(call_r(m, MASS::glm.nb, paste(formula, toString(o)), link = as.name(link)))
  at <- function(theta) exact_glm(m, do.call(MASS::negative.binomial, list(theta, link)), paste(formula, toString(o)))
  score <- function(theta) {
    fit <- at(theta)
    mu <- fitted(fit)
    sum(m$w * (digamma(theta + fit$y) - digamma(theta) - log1p(mu / theta) + (mu - fit$y) / (mu + theta)))
  }
  theta <- uniroot(score, rough$theta * c(0.99, 1.01), tol = 1e-13)$root
  fit <- at(theta)
  agree(logLik(fit), logLik(rough), 1e-7)
  fit$theta <- theta
  fit
}

fit_negbin <- function(source, formula, link = NULL, ...) {
  m <- spell(start_model(source, formula, ...), "glm", list(family = "negbin", link = link), "MASS::glm.nb",
             sprintf("link = %s", link))
  fit <- exact_negbin(m, link %or% "log", formula)
  m$loglik_of <- function(formula) logLik(exact_negbin(m, link %or% "log", formula))
  m <- absorb(m, fit, estimated = FALSE)
  m$k <- fit$rank
  m$numbers[c("aic", "bic")] <- -2 * c(logLik(fit)) + c(2, log(nobs(fit))) * (fit$rank + 1)
  m$numbers["theta"] <- fit$theta
  m
}

# Counts that vary less than Poisson counts: the likelihood rises all the way to theta = Inf.
fit_negbin_limit <- function(source, formula, ...) {
  m <- spell(start_model(source, formula, ...), "glm", list(family = "negbin"), "glm", "family = poisson")
  m <- absorb(m, exact_glm(m, poisson()), estimated = FALSE)
  stopifnot(sum((m$fit$y - fitted(m$fit))^2 - m$fit$y) < 0)
  m$numbers <- c(m$numbers[c("nobs", "loglik", "deviance")], theta = Inf)
  m$warns <- "theta"
  m
}
