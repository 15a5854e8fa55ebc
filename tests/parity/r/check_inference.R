# Check makers: Wald tables, sandwich errors and tests.

wald <- function(m, level = NULL, exp = NULL, on = "fit") {
  table <- function(column) sprintf("%s['%s']", py_call(paste0(on, ".table"), NULL, level = level, exp = exp), column)
  half <- qt((1 + (level %or% 0.95)) / 2, m$df) * m$se
  shown <- function(column, x) {
    if (is.null(exp)) per_coef(m, table(column), x, atol = 10 * coef_atol(m))
    else per_coef(m, table(column), base::exp(x), rtol = 1e-6 * max(1, abs(x)), atol = 0)
  }
  c(shown("estimate", m$coef), per_coef(m, table("se"), m$se, atol = 0),
    per_coef(m, table("statistic"), m$coef / m$se, atol = 1e-7),
    per_coef(m, table("p"), 2 * pt(-abs(m$coef / m$se), m$df), rtol = 1e-5),
    shown("lower", m$coef - half), shown("upper", m$coef + half))
}

# Very small p-values keep their size; they are not rounded to zero.
tail_p <- function(m) {
  per_coef(m, "np.log(fit.table()['p'])", log(2) + pt(-abs(m$coef / m$se), m$df, log.p = TRUE), rtol = 1e-5, atol = 1e-6)
}

# The model with a sandwich covariance, and the Python expression for it.
with_sandwich <- function(m, kind = NULL, cluster = NULL) {
  if (is.null(cluster)) {
    m$vcov <- sandwich::vcovHC(m$fit, type = kind %or% "HC3")
  } else {
    kind <- kind %or% if (inherits(m$fit, "glm")) "HC0" else "HC1"
    m$vcov <- sandwich::vcovCL(m$fit, cluster = m$d[cluster], type = kind)
    m$df <- min(lengths(lapply(m$d[cluster], unique))) - 1
  }
  m$se <- sqrt(diag(m$vcov))
  m$on <- py_call("fit.robust", NULL, kind = kind, cluster = cluster)
  m
}

robust <- function(m, kinds = c("HC0", "HC1", "HC2", "HC3")) {
  do.call(c, lapply(kinds, function(kind) {
    r <- with_sandwich(m, kind)
    per_coef(m, paste0(r$on, ".se"), r$se, atol = 0)
  }))
}

robust_table <- function(m, kind = NULL, cluster = NULL) {
  r <- with_sandwich(m, kind, cluster)
  c(per_coef(m, paste0(r$on, ".se"), r$se, atol = 0), wald(r, on = r$on))
}

hypothesis <- function(m, text, kind = NULL, cluster = NULL) {
  if (!is.null(c(kind, cluster))) m <- with_sandwich(m, kind, cluster)
  # Each equation is linear, so evaluating it at zero and at the unit vectors gives its row.
  gap <- function(b) {
    sapply(strsplit(strsplit(text, ",")[[1]], "="), function(sides) {
      for (j in order(-nchar(names(b)))) sides <- gsub(names(b)[j], sprintf("(%d)", b[[j]]), sides, fixed = TRUE)
      eval(str2lang(sides[1])) - eval(str2lang(sides[2]))
    })
  }
  unit <- function(j) setNames(as.integer(seq_along(m$coef) == j), names(m$coef))
  rhs <- -gap(unit(0))
  L <- matrix(sapply(seq_along(m$coef), function(j) gap(unit(j)) + rhs), length(rhs))
  away <- L %*% m$coef - rhs
  chisq <- drop(crossprod(away, solve(L %*% m$vcov %*% t(L), away)))
  q <- length(rhs)
  if (!is.null(m$fit)) agree(chisq, car::linearHypothesis(m$fit, L, rhs, vcov. = m$vcov, test = "Chisq")$Chisq[2], 1e-8)
  test_result(sprintf("%s.test('%s')", m[["on"]] %or% "fit", text), if (is.finite(m$df)) chisq / q else chisq, q,
              pf(chisq / q, q, m$df, lower.tail = FALSE))
}

term_tests <- function(method, terms, df, statistic, p) {
  column <- function(name) sprintf("fit.%s().loc[%s, '%s']", method, py_list(terms), name)
  c(exactly(column("df"), vector_of(df)), check(column("statistic"), vector_of(statistic), atol = 1e-7),
    p_value(column("p"), vector_of(p)))
}

# Reads an anova table of R's, whose last two columns are the statistic and its p-value.
from_anova <- function(method, table, statistic = ncol(table) - 1) {
  table <- table[!is.na(table[[ncol(table)]]), ]
  term_tests(method, trimws(rownames(table)), table$Df, table[[statistic]], table[[ncol(table)]])
}
test_kind <- function(m) if (is.finite(m$df)) "F" else "Chisq"

likelihood_ratio <- function(m, smaller) {
  small <- m$loglik_of(smaller)
  statistic <- 2 * (m$numbers[["loglik"]] - c(small))
  df <- m$k - attr(small, "df")
  c(statistic = statistic, df = df, p = pchisq(statistic, df, lower.tail = FALSE))
}

drop_terms <- function(m) {
  if (is.null(m$loglik_of)) return(from_anova("drop1", suppressWarnings(drop1(m$fit, test = test_kind(m)))))
  terms <- drop.scope(as.formula(m$formula))
  tests <- sapply(terms, function(term) likelihood_ratio(m, paste(m$formula, "-", term)))
  term_tests("drop1", terms, tests["df", ], tests["statistic", ], tests["p", ])
}

add_terms <- function(m) {
  if (!inherits(m$fit, "glm")) return(from_anova("anova", anova(m$fit)))
  from_anova("anova", anova(m$fit, test = test_kind(m)), if (is.finite(m$df)) "F" else "Deviance")
}

versus <- function(m, smaller) {
  test <- if (!is.null(m$loglik_of)) likelihood_ratio(m, smaller) else {
    row <- anova(m$refit(smaller), m$fit, test = test_kind(m))[2, ]
    c(row[[if (is.finite(m$df)) "F" else "Deviance"]], row$Df, row[[ncol(row)]])
  }
  test_result(sprintf("lf.compare(%s, fit)", m$python(smaller)), test[1], test[2], test[3])
}
