# Writes matrices.json: R's model matrices on simulated rows. Run it in this directory.
library(splines)
set.seed(1)
simulate <- function(n, reach) data.frame(
  y = 1, x = round(runif(n, 1 / reach, 9 * reach), 2), z = round(rnorm(n, 0, reach), 2),
  a = sample(rep_len(c("p", "q", "r"), n)), b = sample(rep_len(c("s", "t"), n)),
  k = sample(rep_len(c(2, 4, 10, 12, 20), n)), ok = sample(rep_len(c(TRUE, FALSE), n))
)
train <- simulate(16, 1)
new <- simulate(6, 3)
new$x[1] <- 0.1

formulas <- c(
  "1", ".", ". - z - a", "a * b", "b * a - 1", "a:b", "0 + a:b", "x:a", "x + x:a", "0 + x + x:a",
  "0 + x:a + b", "0 + x:a + z:b", "a / x - 1", "a / b", "(a + b) / x", "b %in% a", "a + b %in% a",
  "x:a + a:b", "b:a + a + b", "(a + b + x)^2", "(x + z + a + b)^3 - a:b", "a * b * ok", "a:b:x + a",
  "(a + x) * (b + z)", "-1 + ok + a", "a - 1 + 1", "x * z * a - x:a", "(x + z):(a + b)",
  "0 + a:b + a:ok", "a / b / x", "factor(k) * x", "relevel(factor(a), ref = 'q') * b",
  "factor(a, levels = c('r', 'p', 'q'))", "C(factor(a), contr.sum) * C(factor(b), contr.sum)",
  "C(factor(k), contr.helmert)", "C(factor(k), contr.poly)", "0 + C(factor(a), contr.sum) * b",
  "b:C(factor(a), contr.sum) + b", "C(factor(a), contr.sum) * b * x",
  "log(x) + sqrt(x) + I(x^2) + I(-z^2 / 2^-1) + log(x, 2) + exp(z) + abs(z) + sin(2 * pi * x)",
  "pmin(x, 4) + pmax(x, z, 2) + I(k %% 3) + I(k %/% 3) + I(2^z^2 - x - z) + round(z, 1)",
  "ifelse(z > 0 & x < 6 | !ok, x, -1) + I(z > 0) + I(ok * x)",
  "I(a == 'q') + I(k %in% c(2, 12)) + ifelse(z > 0, 'up', 'down') + I(a != 'p' & ok)",
  "cut(x, c(0, 3, 6, Inf))", "cut(k, c(2, 10, 20), include.lowest = TRUE)",
  "cut(k, c(2, 10, 20), right = FALSE, include.lowest = TRUE)",
  "poly(x, 1)", "poly(x, 4)", "poly(log(x), degree = 3, raw = TRUE)", "poly(x, 2) * a",
  "a * poly(x, 2)", "poly(x, 2):poly(z, 2)", "a:poly(x, 2):b", "scale(x) + scale(z, scale = FALSE)",
  "scale(x, center = FALSE) + scale(z, center = 1, scale = 2)", "bs(x)", "bs(x, df = 6)", "bs(x, 4, degree = 1)",
  "bs(x, knots = c(6, 3), degree = 2, intercept = TRUE)", "bs(x, df = 5, Boundary.knots = c(2, 8))",
  "ns(x)", "ns(x, 2)", "ns(x, df = 5)", "ns(z, df = 3, intercept = TRUE)",
  "ns(x, knots = c(4, 5), Boundary.knots = c(3, 7))", "ns(x, 3) * b", "x + offset(log(k)) + offset(z)"
)

case <- function(right) {
  frame <- model.frame(as.formula(paste("y ~", right)), train)
  terms <- terms(frame)
  matrix <- model.matrix(terms, frame)
  later <- suppressWarnings(model.frame(terms, new, xlev = .getXlevels(terms, frame)))
  list(
    formula = jsonlite::unbox(paste("y ~", right)), assign = attr(matrix, "assign"),
    train = unname(matrix[1:8, , drop = FALSE]),
    new = unname(model.matrix(terms, later, contrasts.arg = attr(matrix, "contrasts"))),
    offset = as.numeric(model.offset(later))
  )
}
json <- function(value) jsonlite::toJSON(value, digits = I(13), dataframe = "columns")
writeLines(c(
  paste0('{"train": ', json(train), ","), paste0('"new": ', json(new), ","), '"cases": [',
  paste(sapply(formulas, function(right) json(case(right))), collapse = ",\n"), "]}"
), "matrices.json")
