# Multinomial and ordinal models, finished by Newton's method.

softmax <- function(eta) exp(eta) / rowSums(exp(eta))

# Softmax regression on the classes `free`; the linear predictor of any other class is zero.
softmax_parts <- function(X, y, w, free) {
  Y <- outer(as.integer(y), seq_len(nlevels(y)), "==")
  function(b) {
    eta <- 0 * Y
    eta[, free] <- X %*% matrix(b, ncol(X))
    P <- softmax(eta)
    block <- function(j, k) crossprod(X, w * P[, j] * ((j == k) - P[, k]) * X)
    list(loglik = sum(w * log(rowSums(P * Y))), gradient = c(crossprod(X, w * (Y - P)[, free])),
         information = do.call(rbind, lapply(free, function(j) do.call(cbind, lapply(free, block, j = j)))))
  }
}

fit_multinomial <- function(source, formula, base = NULL, ...) {
  m <- spell(start_model(source, formula, ...), "multinomial", list(base = base), "nnet::multinom")
  X <- m$X <- design(as.formula(formula), m$d)
  y <- attr(X, "y")
  free <- which(levels(y) != (base %or% levels(y)[1]))
  solve_for <- function(formula) {
    X <- design(as.formula(formula), m$d)
    rough <- nnet::multinom(factor(y, c(levels(y)[-free], levels(y)[free])) ~ 0 + X, weights = m$w,
                            trace = FALSE, maxit = 5000, reltol = 1e-14)
    fit <- newton(c(t(coef(rough))), softmax_parts(X, y, m$w, free))
    agree(fit$loglik, logLik(rough), 1e-7)
    fit
  }
  m <- absorb_newton(m, solve_for(formula), rep(colnames(X), length(free)), rep(levels(y)[free], each = ncol(X)))
  m$numbers["deviance"] <- -2 * m$numbers[["loglik"]]
  m$loglik_of <- function(formula) as_loglik(solve_for(formula))
  m$predict <- function(rows) {
    eta <- matrix(0, nrow(rows), nlevels(y))
    eta[, free] <- new_design(m, rows) %*% matrix(m$coef, ncol(X))
    softmax(eta)
  }
  m
}

# Distribution function, density, and slope of the log density, for each cumulative link.
latent <- list(
  logit = list(p = plogis, d = dlogis, s = function(x) 1 - 2 * plogis(x)),
  probit = list(p = pnorm, d = dnorm, s = function(x) -x),
  cloglog = list(p = function(x) -expm1(-exp(x)), d = function(x) exp(x - exp(x)), s = function(x) 1 - exp(x)),
  cauchit = list(p = pcauchy, d = dcauchy, s = function(x) -2 * x / (1 + x^2))
)

# Parameters are the slopes, then the cuts.
ordinal_parts <- function(X, y, w, o, link) {
  y <- as.integer(y)
  cuts <- seq_len(max(y) - 1)
  upper <- cbind(-X, outer(y, cuts, "=="))
  lower <- cbind(-X, outer(y - 1, cuts, "=="))
  has_upper <- y < max(y)
  has_lower <- y > 1
  function(b) {
    u <- drop(upper %*% b) - o
    l <- drop(lower %*% b) - o
    p <- ifelse(has_upper, link$p(u), 1) - has_lower * link$p(l)
    du <- has_upper * link$d(u) / p
    dl <- has_lower * link$d(l) / p
    scores <- du * upper - dl * lower
    list(loglik = sum(w * log(p)), gradient = colSums(w * scores),
         information = crossprod(scores, w * scores) - crossprod(upper, w * du * link$s(u) * upper) +
           crossprod(lower, w * dl * link$s(l) * lower))
  }
}

fit_ordinal <- function(source, formula, link = NULL, ...) {
  m <- spell(start_model(source, formula, ...), "ordinal", list(link = link), "ordinal::clm",
             sprintf("link = '%s'", link))
  link <- link %or% "logit"
  m$X <- design(as.formula(formula), m$d)
  y <- m$y <- factor(attr(m$X, "y"))
  o <- m$o + (attr(m$X, "offset") %or% 0)
  solve_for <- function(X, o) {
    centred <- o - mean(o)  # clm's starting values ignore the offset
    rough <- suppressWarnings(ordinal::clm(if (ncol(X)) y ~ X + offset(centred) else y ~ offset(centred),
                                           weights = m$w, link = link))
    fit <- newton(unname(c(rough$beta, rough$alpha + mean(o))), ordinal_parts(X, y, m$w, o, latent[[link]]))
    agree(fit$loglik, logLik(rough), 1e-4)  # clm takes 1e5 for infinity, which shows with cauchit
    fit
  }
  X <- m$X[, -1, drop = FALSE]
  slopes <- seq_len(ncol(X))
  m <- absorb_newton(m, solve_for(X, o), c(colnames(X), paste(head(levels(y), -1), levels(y)[-1], sep = "|")))
  m$loglik_of <- function(formula) as_loglik(solve_for(design(as.formula(formula), m$d)[, -1, drop = FALSE], o))
  m$profiled <- slopes
  m$profile <- function(j, value) -2 * solve_for(X[, -j, drop = FALSE], o + value * X[, j])$loglik
  m$predict <- function(rows) {
    N <- new_design(m, rows)
    eta <- drop(N[, -1, drop = FALSE] %*% m$coef[slopes]) + (attr(N, "offset") %or% 0) + offset_column(m, rows)
    below <- latent[[link]]$p(outer(-eta, m$coef[-slopes], "+"))
    cbind(below, 1) - cbind(0, below)
  }
  m
}
