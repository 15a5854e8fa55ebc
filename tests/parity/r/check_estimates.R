# Check makers: estimates, fit statistics and predictions.

estimates <- function(m) {
  c(per_coef(m, "fit.coef", m$coef, atol = coef_atol(m)), per_coef(m, "fit.se", m$se, atol = 0))
}

covariance <- function(m) check("np.asarray(fit.vcov)", m$vcov, atol = 1e-7 * min(m$se, na.rm = TRUE)^2)

numbers <- function(m, omit = NULL) {
  values <- m$numbers[!is.na(m$numbers) & !names(m$numbers) %in% omit]
  do.call(c, unname(Map(function(name, value) {
    if (name %in% c("nobs", "df_resid")) exactly(paste0("fit.", name), value)
    else check(paste0("fit.", name), value, rtol = if (name %in% c("loglik", "aic", "bic")) 1e-8 else 1e-6)
  }, names(values), unname(values))))
}

r_squared <- function(m) {
  s <- summary(m$fit)
  f <- s$fstatistic
  c(check("fit.r2", s$r.squared), check("fit.adj_r2", s$adj.r.squared),
    test_result("fit.f_test()", f[1], f[2], pf(f[1], f[2], f[3], lower.tail = FALSE)))
}

missing_rows <- function(m) {
  stopifnot(!all(m$used))
  c(exactly("fit.n_missing", sum(!m$used)), exactly("len(fit.predict())", length(m$used)),
    exactly("np.flatnonzero(np.isnan(np.asarray(fit.predict()).reshape(len(data), -1)[:, 0]))[:40]",
            vector_of(head(which(!m$used) - 1, 40))))
}

predictions <- function(m, link = FALSE) {
  rows <- m$input[m$used, ]
  c(per_row(m, "fit.predict()", m$predict(rows)),
    if (link) per_row(m, "fit.predict(scale='link')", m$predict(rows, "link")),
    if (!is.null(m$new)) scaled("np.asarray(fit.predict(new))", m$predict(m$new)),
    if (!is.null(m$new) && link) scaled("np.asarray(fit.predict(new, scale='link'))", m$predict(m$new, "link")))
}
