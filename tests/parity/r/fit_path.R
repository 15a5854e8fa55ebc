# The elastic net and its check makers.

glm_parts <- function(X, y, w, o, family) {
  function(b) {
    eta <- drop(X %*% b) + o
    mu <- family$linkinv(eta)
    ratio <- family$mu.eta(eta) / family$variance(mu)
    list(gradient = drop(crossprod(X, w * (y - mu) * ratio)), information = crossprod(X, w * ratio * family$mu.eta(eta) * X))
  }
}

# The minimiser of lf.path's objective at one lambda, as a matrix with a column per class.
# glmnet finds the nonzero set, Newton's method finishes, and the KKT conditions prove the result.
elastic_net <- function(X, y, w, o, family, lambda, l1_ratio, standardize, factors) {
  w <- w / sum(w)
  spread <- function(x) sqrt(sum(w * (x - sum(w * x))^2))
  centre <- colSums(w * X)
  scale <- if (standardize) apply(X, 2, spread) else rep(1, ncol(X))
  Z <- scale(X, centre, scale)
  l1 <- lambda * l1_ratio
  l2 <- lambda * (1 - l1_ratio)
  # Undo two habits of glmnet: it rescales a Gaussian y, and makes the factors average one.
  total <- l1 + l2 * if (identical(family$glmnet, "gaussian")) spread(y - o) else 1
  rough <- glmnet::glmnet(Z, y, family$glmnet, weights = w * nrow(X), offset = if (any(o != 0)) o, alpha = l1 / total,
                          lambda = total * mean(factors), penalty.factor = factors, standardize = FALSE,
                          thresh = 1e-15, maxit = 1e7)
  b <- from <- unlist(lapply(c(coef(rough)), as.numeric), use.names = FALSE)
  parts <- if (is.factor(y)) softmax_parts(cbind(1, Z), y, w, seq_len(nlevels(y))) else glm_parts(cbind(1, Z), y, w, o, family$r)
  factors <- rep_len(c(0, factors), length(b))
  b[abs(b) < 1e-12] <- 0
  on <- b != 0 | l1 * factors == 0
  size <- rep_len(c(1, apply(Z, 2, spread)), length(b))[on]
  for (i in 1:200) {
    at <- parts(b)
    slack <- at$gradient - l2 * factors * b
    residual <- (slack - l1 * factors * sign(b))[on] / size
    if (max(abs(residual)) < 1e-12 * max(1, abs(as.numeric(y)))) break
    curvature <- (at$information + diag(l2 * factors))[on, on, drop = FALSE] / outer(size, size)
    b[on] <- b[on] + MASS::ginv(curvature, 1e-13) %*% residual / size
  }
  stopifnot(i < 200, abs(slack[!on]) < (l1 * factors)[!on])
  agree(from, b, 2e-3)
  B <- matrix(b, ncol(X) + 1)
  slopes <- B[-1, , drop = FALSE] / scale
  rbind(Intercept = B[1, ] - colSums(slopes * centre), `rownames<-`(slopes, colnames(X)))
}

fit_path <- function(source, formula, family, lambdas, l1_ratio = NULL, standardize = NULL,
                     penalty_factor = NULL, folds = NULL, ...) {
  classes <- identical(family, "multinomial")
  f <- if (classes) list(py = family, text = "'multinomial'") else as_family(family)
  f$glmnet <- if (is.character(family)) family else f$r
  m <- spell(start_model(source, formula, ...), "path",
             list(family = f$py, l1_ratio = l1_ratio, lambdas = lambdas, standardize = standardize,
                  penalty_factor = penalty_factor, cv = if (!is.null(folds)) code("np.arange(len(data)) %% %d", folds)),
             "glmnet::glmnet", paste("family =", f$text))
  m$reference <- c(m$reference, "refined until the KKT conditions hold")
  X <- m$X <- design(as.formula(formula), m$d)
  y <- attr(X, "y")
  if (is.factor(y) && !classes) y <- as.integer(y) - 1
  o <- m$o + (attr(X, "offset") %or% 0)
  solve_at <- function(lambda, rows = TRUE) {
    elastic_net(X[rows, -1], y[rows], m$w[rows], o[rows], f, lambda, l1_ratio %or% 1, standardize %or% TRUE,
                penalty_factor %or% rep(1, ncol(X) - 1))
  }
  mean_of <- function(X, o, B) if (classes) softmax(X %*% B) else f$r$linkinv(drop(X %*% B) + o)
  m$lambdas <- lambdas
  m$solutions <- lapply(lambdas, solve_at)
  m$predict <- function(rows, B) {
    N <- new_design(m, rows)
    mean_of(N, (attr(N, "offset") %or% 0) + offset_column(m, rows), B)
  }
  m$fold <- (which(m$used) - 1) %% (folds %or% 1)
  m$held_out_deviance <- function(lambda, k) {
    out <- m$fold == k
    mu <- mean_of(X[out, ], o[out], solve_at(lambda, !out))
    unit <- if (classes) -2 * log(mu[cbind(seq_len(sum(out)), y[out])]) else f$r$dev.resids(y[out], mu, 1)
    weighted.mean(unit, m$w[out])
  }
  m$lambda_max <- function() {
    max(glmnet::glmnet(X[, -1], y, family, alpha = l1_ratio %or% 1, standardize = standardize %or% TRUE)$lambda)
  }
  m
}

path_coefs <- function(m) {
  c(check("np.asarray(fit.lambdas)", m$lambdas), do.call(c, lapply(seq_along(m$lambdas), function(i) {
    b <- m$solutions[[i]][, 1]
    c(check(sprintf("fit.coefs.iloc[%d]", i - 1), b, rtol = 1e-5, atol = 1e-6 * min(1, median(abs(b[b != 0])))),
      exactly(sprintf("np.count_nonzero(fit.coefs.iloc[%d])", i - 1), sum(b != 0)))
  })))
}

path_predictions <- function(m, which = length(m$lambdas)) {
  rows <- seq(1, nrow(m$input), nrow(m$input) %/% 6)
  do.call(c, lapply(which, function(i) {
    check(sprintf("np.asarray(fit.at(%s).predict(data.iloc[::%d]))", m$lambdas[i], nrow(m$input) %/% 6),
          vector_of(m$predict(m$input[rows, ], m$solutions[[i]])), rtol = 1e-5, atol = 1e-6)
  }))
}

# The default grid starts at the smallest lambda that leaves every slope at zero.
path_start <- function(m) {
  default_grid <- sub(", lambdas=\\[[^]]*\\]", "", m$python(m$formula))
  check(sprintf("np.max(%s.lambdas)", default_grid), m$lambda_max())
}

# Summarised over folds as cv.glmnet does it.
path_cv <- function(m) {
  folds <- sort(unique(m$fold))
  loss <- sapply(m$lambdas, function(lambda) sapply(folds, m$held_out_deviance, lambda = lambda))
  share <- tapply(m$w, m$fold, sum) / sum(m$w)
  mean <- drop(share %*% loss)
  se <- sqrt(drop(share %*% sweep(loss, 2, mean)^2) / (length(folds) - 1))
  best <- which.min(mean)
  stopifnot(diff(sort(mean))[1] > 1e-4 * mean[best], abs(mean - mean[best] - se[best]) > 1e-4 * mean[best])
  c(check("np.asarray(fit.cv_mean)", mean, rtol = 1e-5), check("np.asarray(fit.cv_se)", se, rtol = 1e-4),
    check("fit.lambda_min", m$lambdas[best]), check("fit.lambda_1se", max(m$lambdas[mean <= mean[best] + se[best]])))
}
