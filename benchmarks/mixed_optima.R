# The peers' side of mixed_optima.py, which passes a folder. Each answer is a file in it.
folder <- commandArgs(TRUE)[1]
is_linear <- function(m) m$kind %in% c("reml", "ml")

# glmer's Laplace approximation uses the expected curvature, so only its quadrature is compared.
with_lme4 <- function(m, d) {
  if (is_linear(m)) {
    return(logLik(lme4::lmer(as.formula(m$formula), d, REML = m$kind == "reml", weights = weights)))
  }
  family <- if (m$kind == "binary") binomial(m$link) else poisson(m$link)
  fit <- lme4::glmer(as.formula(m$formula), d, family, nAGQ = m$points,
                     control = lme4::glmerControl(tolPwrss = 1e-13))
  # With quadrature, glmer measures the log-likelihood from that of a perfect fit.
  logLik(fit) + if (m$kind == "poisson") sum(dpois(d$y, d$y, log = TRUE)) else 0
}

with_glmmTMB <- function(m, d) {
  negbin <- m$counts == "negbin"
  family <- switch(m$kind, reml = , ml = , gaussian = gaussian, binary = , binomial = binomial,
    poisson = poisson, negbin = glmmTMB::nbinom2, gamma = , own = Gamma,
    tweedie = glmmTMB::tweedie, beta = glmmTMB::beta_family,
    zeroinfl = if (negbin) glmmTMB::nbinom2 else poisson,
    hurdle = if (negbin) glmmTMB::truncated_nbinom2 else glmmTMB::truncated_poisson)
  zero <- if (m$kind %in% c("zeroinfl", "hurdle")) m$zero else "0"
  family <- do.call(family, list(link = m$link))
  start <- map <- NULL
  if (!is.null(m$power)) {
    start$psi <- qlogis(m$power - 1)
    map$psi <- factor(NA)
  }
  # Its own start, zero, is outside the range of these links.
  if (!is_linear(m) && (m$link %in% c("identity", "inverse", "sqrt") ||
                        m$link == "log" && m$kind %in% c("gaussian", "binary", "binomial"))) {
    slopes <- numeric(2 + !is.null(d$never))
    start$beta <- c(family$linkfun(mean(d$y / if (m$kind == "binomial") d$n else 1)), slopes)
  }
  fit <- glmmTMB::glmmTMB(as.formula(m$formula), d, family, as.formula(paste("~", zero)),
    weights = weights, REML = m$kind == "reml", start = start, map = map, se = FALSE)
  # A false convergence is at a pole of Laplace's approximation, or of the Tweedie density.
  if (grepl("false convergence", fit$fit$message) && !is_linear(m)) NA else -fit$fit$objective
}

with_ordinal <- function(m, d) {
  d$y <- ordered(d$y)
  formula <- sub("(x || g)", "(1 | g) + (0 + x | g)", m$formula, fixed = TRUE)
  logLik(ordinal::clmm(as.formula(formula), d, link = m$link, Hess = FALSE))
}

for (m in jsonlite::read_json(file.path(folder, "models.json"))) {
  d <- read.csv(file.path(folder, paste0(m$name, ".csv")))
  d[c("g", "h")] <- lapply(d[c("g", "h")], factor)
  # In a linear model, glmmTMB's weights are not precisions.
  packages <- if (m$kind == "ordinal") "ordinal" else if (m$points > 1) "lme4" else
    c(if (is_linear(m)) "lme4", if (!is_linear(m) || is.null(d$weights)) "glmmTMB")
  if (is.null(d$weights)) d$weights <- 1
  for (package in packages) {
    file <- file.path(folder, paste("answer", m$name, package, sep = "."))
    if (file.exists(file) || !requireNamespace(package, quietly = TRUE)) next
    value <- tryCatch(as.numeric(get(paste0("with_", package))(m, d)), error = function(e) NA)
    writeLines(if (is.finite(value)) sprintf("%.17g", value) else "null", file)
  }
}
