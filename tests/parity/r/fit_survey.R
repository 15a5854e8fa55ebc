# Surveys by survey::svyglm, and imputed data by mice::pool. The designs and the fills are made up.

fit_survey <- function(source, formula, family = "gaussian", cluster = NULL, strata = NULL,
                       subset = NULL, prep = NULL) {
  m <- start_model(source, formula, prep)
  m <- spell(m, "glm", list(family = family, sampling_weights = "w", subset = subset), "survey::svyglm")
  if (length(c(cluster, strata))) {
    m$run <- c(m$run, paste("fit =", py_call("fit.robust", NULL, cluster = cluster, strata = strata)))
  }
  drawn <- survey::svydesign(reformulate(cluster %or% "1"), strata = if (length(strata)) reformulate(strata),
                             weights = ~w, data = m$input, nest = TRUE)
  if (length(subset)) drawn <- drawn[m$input[[subset]], ]
  quasi <- get(if (family == "gaussian") family else paste0("quasi", family))()
  refit <- function(start) suppressWarnings(do.call(survey::svyglm, list(
    as.formula(formula), drawn, family = quasi, start = start, epsilon = 1e-14)))
  m$fit <- refit(unname(coef(refit(NULL))))  # The second fit has its weights at the optimum.
  m$coef <- setNames(coef(m$fit), colnames(design(as.formula(formula), m$d)))
  m$vcov <- unname(vcov(m$fit))
  m$se <- sqrt(diag(m$vcov))
  m$df <- df.residual(m$fit)
  m
}

survey_term <- function(m, term) {
  found <- survey::regTermTest(m$fit, reformulate(term))
  test_result(sprintf("fit.test('%s')", term), c(found$Ftest), found$df, c(found$p))
}

survey_versus <- function(m, smaller, terms) {
  found <- survey::regTermTest(m$fit, reformulate(terms))
  test_result(sprintf("lf.compare(%s, fit)", m$python(smaller)), c(found$Ftest), found$df, c(found$p))
}

# Imputation k fills the gaps in `column` with `fill`, an expression in k and the row.
fit_pooled <- function(source, formula, family, column, fill, count, prep = NULL) {
  m <- start_model(source, formula, prep)
  m$fits <- lapply(seq_len(count), function(k) {
    d <- m$input
    d[[column]] <- ifelse(is.na(d[[column]]), eval(str2lang(in_r(fill))), d[[column]])
    first <- glm(as.formula(formula), family, d, epsilon = 1e-14)
    glm(as.formula(formula), family, d, start = coef(first), epsilon = 1e-14)
  })
  filled <- sprintf("data.fillna({'%s': pd.Series(%s)})", column, in_py(fill))
  m$run <- c(m$run, sprintf("fit = lf.pool([lf.glm('%s', %s, '%s') for k in range(1, %d)])",
                            formula, filled, family, count + 1))
  m$reference <- c(m$reference, sprintf("mice::pool of glm(%s, %s)", formula, family))
  pooled <- mice::pool(mice::as.mira(m$fits))$pooled
  m$coef <- setNames(pooled$estimate, colnames(design(as.formula(formula), m$d)))
  m[c("se", "df", "fmi")] <- list(sqrt(pooled$t), pooled$df, pooled$fmi)
  m$vcov <- unname(vcov(mitools::MIcombine(m$fits)))
  m
}

missing_information <- function(m) {
  c(per_coef(m, "fit.table()['df']", m$df), per_coef(m, "fit.table()['fmi']", m$fmi))
}

pooled_term <- function(m, term) {
  smaller <- lapply(m$fits, function(fit) glm(update(formula(fit), paste(". ~ . -", term)), fit$family, fit$data))
  found <- mitml::testModels(m$fits, smaller, "D1", df.com = df.residual(m$fits[[1]]))$test
  expr <- sprintf("fit.test('%s')", term)
  c(test_result(expr, found[1], found[2], found[4]), check(paste0(expr, ".df[1]"), found[3]))
}
