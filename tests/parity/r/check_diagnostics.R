# Check makers: residuals, influence and goodness of fit.

residual_kinds <- function(m, kinds = c("response", "pearson", "deviance", "working")) {
  do.call(c, lapply(kinds, function(kind) per_row(m, sprintf("fit.residuals('%s')", kind), m$residuals(kind))))
}

influence_table <- function(m) {
  measures <- list(leverage = hatvalues, standardized = rstandard, studentized = rstudent, cooks = cooks.distance)
  do.call(c, lapply(names(measures), function(name) {
    per_row(m, sprintf("fit.influence()['%s']", name), measures[[name]](m$fit))
  }))
}

inflation <- function(m) check("pd.DataFrame(fit.vif()).iloc[:, 0]", as.matrix(car::vif(m$fit))[, 1])

pseudo_r2 <- function(m) {
  null_formula <- sub("~.*", "~ 1", m$formula)
  null <- c(if (is.null(m$loglik_of)) logLik(m$refit(null_formula)) else m$loglik_of(null_formula))
  full <- m$numbers[["loglik"]]
  cox_snell <- 1 - exp(2 * (null - full) / nrow(m$d))
  c(check("fit.pseudo_r2().mcfadden", 1 - full / null), check("fit.pseudo_r2().cox_snell", cox_snell),
    check("fit.pseudo_r2().nagelkerke", cox_snell / (1 - exp(2 * null / nrow(m$d)))))
}

goodness <- function(m) {
  do.call(c, lapply(c("deviance", "pearson"), function(kind) {
    statistic <- sum(residuals(m$fit, kind)^2)
    df <- df.residual(m$fit)
    test_result(sprintf("fit.gof('%s')", kind), statistic, df, pchisq(statistic, df, lower.tail = FALSE))
  }))
}

hosmer_lemeshow <- function(m) {
  p <- fitted(m$fit)
  breaks <- quantile(p, 0:10 / 10)
  stopifnot(!breaks[2:10] %in% p)  # no row sits on a boundary
  sums <- rowsum(cbind(m$fit$y, p, 1), cut(p, breaks, include.lowest = TRUE))
  statistic <- sum((sums[, 1] - sums[, 2])^2 / (sums[, 2] * (1 - sums[, 2] / sums[, 3])))
  test_result("fit.gof('hosmer_lemeshow')", statistic, 8, pchisq(statistic, 8, lower.tail = FALSE))
}

overdispersion <- function(m) {
  test <- AER::dispersiontest(m$fit)
  test_result("fit.overdispersion()", test$statistic, NULL, test$p.value)
}

# Brant (1990, Biometrics 46, 1171-1178): a Wald test that the logistic regressions of y > j, fitted
# one by one, share their slopes.
brant <- function(m, terms = NULL) {
  X <- m$X
  js <- seq_len(nlevels(m$y) - 1)
  fits <- lapply(js, function(j) exact_fit(X, as.numeric(as.integer(m$y) > j), family = binomial()))
  p <- sapply(fits, `[[`, "fitted.values")
  inner <- function(j, k) crossprod(X, p[, max(j, k)] * (1 - p[, min(j, k)]) * X)
  block <- function(j, k) (solve(inner(j, j)) %*% inner(j, k) %*% solve(inner(k, k)))[-1, -1]
  V <- do.call(rbind, lapply(js, function(j) do.call(cbind, lapply(js, block, j = j))))
  b <- unlist(lapply(fits, function(fit) fit$coefficients[-1]))
  test <- function(columns) {
    D <- kronecker(cbind(1, -diag(length(js) - 1)), diag(ncol(X) - 1)[columns, , drop = FALSE])
    statistic <- drop(crossprod(D %*% b, solve(D %*% V %*% t(D), D %*% b)))
    c(statistic, nrow(D), pchisq(statistic, nrow(D), lower.tail = FALSE))
  }
  omnibus <- test(seq_len(ncol(X) - 1))
  c(test_result("fit.brant()", omnibus[1], omnibus[2], omnibus[3]), do.call(c, lapply(terms, function(term) {
    check(sprintf("fit.brant().by_term.loc['%s', 'statistic']", term), test(match(term, colnames(X)) - 1)[1], atol = 1e-8)
  })))
}
