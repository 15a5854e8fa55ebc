# Writes tests_from_r.json: simulated data, and R's tests and sandwiches on them. Run it here.
suppressMessages({library(sandwich); library(survey); library(ordinal); library(pscl); library(MASS)})
set.seed(3)
n <- 240
d <- data.frame(x = round(rnorm(n), 2), z = round(runif(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
                firm = sample(20, n, TRUE), year = sample(4, n, TRUE), w = round(runif(n, 0.5, 4), 1))
eta <- 0.5 * d$x + 0.6 * (d$g == "b")
d$y <- round(eta + rnorm(n) * (1 + d$z), 2)
d$hit <- rbinom(n, 1, plogis(eta))
d$wins <- rbinom(n, 6, plogis(eta)); d$losses <- 6 - d$wins
d$cost <- round(rgamma(n, 3, 3 / exp(eta)), 3)
d$count <- rnbinom(n, 2, mu = exp(1 + eta)) * rbinom(n, 1, plogis(1 + d$z))
d$grade <- findInterval(eta + rlogis(n), c(-0.5, 1))
d$rare <- d$hit * (d$g != "c")

tight <- glm.control(1e-14, 200)
exact <- function(f, family, ...) glm(f, family, d, control = tight, start = coef(glm(f, family, d, control = tight)))
se <- function(v) sqrt(diag(v))
fits <- list(
  lm = lm(y ~ x + g, d),
  trials = exact(cbind(wins, losses) ~ x + g, binomial),
  gamma = exact(cost ~ x + g, Gamma("log")),
  negbin = glm.nb(count ~ x + g, d, control = glm.control(1e-12, 200)),
  firth = glm(hit ~ x + g, binomial, d, method = brglm2::brglmFit, type = "AS_mean", epsilon = 1e-12),
  ordinal = polr(factor(grade) ~ x + g, d, Hess = TRUE, control = list(reltol = 1e-15)),
  zeroinfl = zeroinfl(count ~ x + g | z, d, reltol = 1e-15),
  hurdle = hurdle(count ~ x + g | z, d, reltol = 1e-15))
out <- list(data = d)
out$hc0 <- lapply(fits, function(f) se(sandwich(f)))
out$hc3 <- lapply(fits[1:5], function(f) se(vcovHC(f, "HC3")))
out$clustered <- lapply(fits, function(f) se(vcovCL(f, d$firm)))
out$three_way <- vcovCL(fits$lm, d[c("firm", "year", "hit")])
out$clustered_kinds <- sapply(c("HC0", "HC1", "HC2", "HC3"), simplify = FALSE,
                              function(kind) se(vcovCL(fits$lm, d$firm, type = kind)))

survey_se <- function(ids) {
  design <- svydesign(ids, weights = ~w, data = d)
  list(lm = SE(svyglm(y ~ x + g, design)),
       trials = SE(svyglm(cbind(wins, losses) ~ x + g, design, family = quasibinomial, control = tight)),
       gamma = SE(svyglm(cost ~ x + g, design, family = Gamma("log"), control = tight)),
       ordinal = SE(svyolr(factor(grade) ~ x + g, design, control = list(reltol = 1e-15))))
}
out$survey <- survey_se(~1)
out$survey_clustered <- survey_se(~firm)

out$wald_terms <- car::Anova(fits$lm, white.adjust = "hc3")$F[1:2]
out$wald_overall <- lmtest::waldtest(fits$lm, vcov = vcovHC)$F[2]
out$aliased_anova <- anova(lm(y ~ I(g == "b") + x + g, d))$F[1:3]
out$negbin_anova <- suppressWarnings(anova(fits$negbin))$Deviance[-1]
ratio <- function(big, small) 2 * c(logLik(big) - logLik(small))
out$negbin_drop1 <- sapply(c(count ~ g, count ~ x), function(f) ratio(fits$negbin, glm.nb(f, d)))
zinb <- function(f) zeroinfl(f, d, dist = "negbin", reltol = 1e-15)
out$zinb_drop1 <- sapply(c(count ~ g | z, count ~ x | z, count ~ x + g | 1),
                         function(f) ratio(zinb(count ~ x + g | z), zinb(f)))
out$boundary <- ratio(fits$negbin, exact(count ~ x + g, poisson))
out$nonparallel <- ratio(clm(factor(grade) ~ g, nominal = ~x, data = d), clm(factor(grade) ~ x + g, data = d))
out$ordinal_anova <- anova(clm(factor(grade) ~ 1, data = d), clm(factor(grade) ~ x, data = d),
                           clm(factor(grade) ~ x + g, data = d))$LR.stat[-1]

# Level c has no events, so its coefficient has only an upper limit.
separated <- suppressWarnings(glm(rare ~ x + g, binomial, d, control = tight))
rise <- function(b) deviance(glm(rare ~ x + I(g == "b"), binomial, d, offset = b * (g == "c"), start = c(0, 0, 0), control = tight)) - deviance(separated)
out$one_sided <- uniroot(function(b) rise(b) - qchisq(0.95, 1), c(-5, -1), tol = 1e-10)$root
out$separated_p <- pchisq(rise(0), 1, lower.tail = FALSE)
out$separated_drop1 <- suppressWarnings(drop1(separated, test = "Chisq"))$LRT[-1]
jsonlite::write_json(out, "tests_from_r.json", digits = I(12), dataframe = "columns")
