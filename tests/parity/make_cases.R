# Rebuilds cases/ and levels.json. Run it from this directory: Rscript make_cases.R
# cases/traps.json and data/ are not generated; nothing here touches them.
#
# A fit_*() function fits one model in R, drives it to its exact optimum and returns a "model": the
# R results together with the Python statements that ask linkfit for the same thing. case() then
# turns a model and a list of check makers into one JSON case:
#
#   fit_glm("MASS::birthwt", "low ~ age", "binomial") |> case("birthwt", estimates(), wald(0.9))

for (file in list.files("r", full.names = TRUE)) source(file)

race <- as_levels("race", c(1, 2, 3))
afloat <- keep("$service > 0")
five_gears <- derive("five_gears", "1 * ($gear == 5)")  # all such cars are manual: partial separation

# ---- lm -----------------------------------------------------------------------------------------

fit_lm("datasets::mtcars", "mpg ~ wt + hp + qsec", new = list(wt = c(2, 4.5), hp = c(90, 250), qsec = c(19, 16))) |>
  case("mtcars", estimates(), covariance(), numbers(), r_squared(), wald(), predictions())
fit_lm("AER::HousePrices", "price ~ .") |>
  case("houses_every_column", estimates(), numbers(), r_squared(), tail_p())
fit_lm("carData::Duncan", "prestige ~ income + education + type", weights = "w", prep = derive("w", "$income / 10")) |>
  case("duncan_weights", estimates(), numbers(), r_squared(), wald(0.9), predictions())
fit_lm("datasets::mtcars", "mpg ~ wt + disp", weights = "am", arrays = TRUE) |>
  case("mtcars_zero_weights", estimates(), numbers(), r_squared(), predictions())
fit_lm("datasets::mtcars", "qsec ~ hp + wt", freq = "carb") |>
  case("mtcars_freq", estimates(), numbers(), r_squared(), wald(), predictions())
fit_lm("datasets::mtcars", "mpg ~ hp + drat", freq = "gear", weights = "wt") |>
  case("mtcars_freq_and_weights", estimates(), numbers(), r_squared())
fit_lm("MASS::cats", "Hwt ~ Bwt - 1") |>
  case("cats_no_intercept", estimates(), numbers(), r_squared())
fit_lm("MASS::anorexia", "Postwt ~ Treat + offset(Prewt)", new = list(Treat = c("FT", "Cont"), Prewt = c(80, 91.5))) |>
  case("anorexia_offset", estimates(), numbers(), predictions())
fit_lm("datasets::airquality", "Ozone ~ Solar.R + Wind + Temp") |>
  case("airquality_missing", estimates(), numbers(), r_squared(), missing_rows(), predictions())
fit_lm("datasets::npk", "yield ~ block + N * P * K") |>
  case("npk_aliased", estimates(), numbers(), r_squared(), predictions())
fit_gls("datasets::longley", "Employed ~ GNP + Population", rho = 0.64, new = list(GNP = c(300, 560), Population = c(111, 131))) |>
  case("longley_gls", estimates(), numbers(), wald(), predictions())
fit_gls("MASS::whiteside", "Gas ~ Insul * Temp", rho = 0.3, scale = 4) |>
  case("whiteside_gls_scaled", estimates(), numbers(), predictions())
write_topic("lm")

# ---- glm ----------------------------------------------------------------------------------------

fit_glm("MASS::birthwt", "low ~ age + lwt + race + smoke + ht", "binomial", prep = race) |>
  case("birthwt_logit", estimates(), covariance(), numbers(), wald(), predictions(link = TRUE))
fit_glm("carData::Mroz", "lfp ~ k5 + age + wc + lwg + inc", "binomial", "probit") |>
  case("mroz_probit", estimates(), numbers(), predictions())
fit_glm("MASS::menarche", "cbind(Menarche, Total - Menarche) ~ Age", "binomial", "cloglog", new = list(Age = c(10, 13.2, 16))) |>
  case("menarche_cbind_cloglog", estimates(), numbers(), predictions(link = TRUE))
fit_glm("MASS::Pima.tr", "type ~ glu + bmi + ped", "binomial", "cauchit") |>
  case("pima_cauchit", estimates(), numbers())
fit_glm("lme4::cbpp", "share ~ period", "binomial", "log", weights = "size", prep = derive("share", "$incidence / $size")) |>
  case("cbpp_proportion_log", estimates(), numbers(), wald(exp = TRUE))
fit_glm("MASS::housing", "Cont ~ Sat + Infl + Type", "binomial", freq = "Freq") |>
  case("housing_freq", estimates(), numbers(), predictions())
fit_glm("datasets::esoph", "cbind(ncases, ncontrols) ~ agegp + alcgp", "quasibinomial") |>
  case("esoph_quasibinomial", estimates(), numbers(), wald())
fit_glm("MASS::Insurance", "Claims ~ District + Group + Age + offset(log(Holders))", "poisson",
        new = list(District = c("4", "1"), Group = c(">2l", "<1l"), Age = c("<25", ">35"), Holders = c(10, 2500))) |>
  case("insurance_offset_term", estimates(), numbers(), wald(exp = TRUE), predictions(link = TRUE))
fit_glm("MASS::ships", "incidents ~ type + year", "quasipoisson", offset = "exposure",
        prep = c(afloat, derive("exposure", "log($service)")), new = list(type = c("E", "B"), year = c(60, 75), exposure = c(5, 9))) |>
  case("ships_offset_column", estimates(), numbers(), wald(), predictions())
fit_glm("datasets::warpbreaks", "breaks ~ wool + tension", "poisson", "identity") |>
  case("warpbreaks_identity", estimates(), numbers())
fit_glm("datasets::InsectSprays", "count ~ spray", "poisson", "sqrt", weights = "w", prep = derive("w", "0.5 + ROW %% 3")) |>
  case("sprays_sqrt_weights", estimates(), numbers())
fit_glm("datasets::warpbreaks", "breaks ~ tension + wool - 1", "poisson") |>
  case("warpbreaks_no_intercept", estimates(), numbers())
fit_glm("datasets::mtcars", "mpg ~ wt + hp", "gamma") |>
  case("mtcars_gamma_inverse", estimates(), numbers(), wald(), predictions(link = TRUE))
fit_glm("datasets::airquality", "Ozone ~ Temp + Wind", "gamma", "log", weights = "Solar.R") |>
  case("airquality_gamma_log_weights", estimates(), numbers(), missing_rows(), predictions())
fit_glm("MASS::cats", "Hwt ~ Bwt + Sex", "gamma", "identity", freq = "n", prep = derive("n", "ROW %% 4")) |>
  case("cats_gamma_identity_freq", estimates(), numbers())
fit_glm("MASS::cats", "Hwt ~ Bwt + Sex", "inverse_gaussian") |>
  case("cats_inverse_gaussian", estimates(), numbers(), predictions(link = TRUE))
fit_glm("datasets::trees", "Volume ~ log(Girth) + log(Height)", "inverse_gaussian", "log") |>
  case("trees_inverse_gaussian_log", estimates(), numbers())
fit_glm("datasets::trees", "Volume ~ Girth + Height", "gaussian", "log") |>
  case("trees_gaussian_log", estimates(), numbers(), wald())
fit_glm("datasets::mtcars", "mpg ~ wt + disp", "gaussian", "inverse", weights = "gear") |>
  case("mtcars_gaussian_inverse_weights", estimates(), numbers())
fit_glm("AER::Affairs", "affairs ~ age + yearsmarried + religiousness + rating", tweedie(1.5)) |>
  case("affairs_tweedie", estimates(), numbers(), wald(), predictions())
fit_glm("MASS::birthwt", "low ~ age + lwt + both + smoke", "binomial", prep = derive("both", "2 * $age - $lwt")) |>
  case("birthwt_aliased", estimates(), numbers(), predictions())
fit_separated("datasets::mtcars", "am ~ five_gears + mpg", "binomial", "five_gears", Inf, prep = five_gears) |>
  case("mtcars_partial_separation", estimates(), numbers(), predictions())
fit_separated("MASS::ships", "incidents ~ type + period + offset(log(service))", "poisson", "type[T.D]", -Inf,
              prep = c(afloat, keep("$year < 70"))) |>
  case("ships_level_without_events", estimates(), numbers(), predictions())
write_topic("glm")

# ---- formula ------------------------------------------------------------------------------------

fit_lm("datasets::warpbreaks", "breaks ~ wool * tension", new = list(wool = "B", tension = "H")) |>
  case("crossed_factors", estimates(), predictions())
fit_lm("MASS::whiteside", "Gas ~ Insul / Temp - 1", new = list(Insul = c("After", "Before"), Temp = c(1, 8))) |>
  case("nesting_without_intercept", estimates(), r_squared(), predictions())
fit_lm("MASS::quine", "log(Days + 1) ~ Eth / Age + Sex") |>
  case("nested_factors", estimates(), predictions())
fit_lm("datasets::mtcars", "mpg ~ (wt + hp + C(cyl))^2 - wt:hp", new = list(wt = c(3, 2), hp = c(120, 95), cyl = c(6, 4))) |>
  case("second_order", estimates(), predictions())
fit_lm("datasets::trees", "log(Volume) ~ . - Height + log(Height)") |>
  case("dot_and_removal", estimates(), predictions())
fit_lm("datasets::mtcars", "mpg ~ wt + I(wt^2) + I(hp / wt) + sqrt(disp) + factor(gear)",
       new = list(wt = c(2.2, 5), hp = c(100, 200), disp = c(120, 400), gear = c(5, 3))) |>
  case("arithmetic", estimates(), predictions())
fit_glm("carData::Mroz", "lfp ~ poly(age, 3) + scale(inc) + wc", "binomial",
        new = list(age = c(28, 45, 63), inc = c(5, 20, 60), wc = c("no", "yes", "no"))) |>
  case("poly_and_scale", estimates(), numbers(), predictions())
fit_lm("MASS::mcycle", "accel ~ bs(times, df = 8)", new = list(times = c(5, 20.5, 31, 50))) |>
  case("b_spline", numbers(), predictions())
fit_glm("AER::HousePrices", "price ~ ns(lotsize, df = 4) + stories", "gamma", "log",
        new = list(lotsize = c(1000, 6000, 20000), stories = c(1, 2, 3))) |>
  case("natural_spline_extrapolates", numbers(), predictions())
fit_lm("datasets::mtcars", "mpg ~ ns(hp, df = 3) + wt", freq = "carb", new = list(hp = c(70, 160, 300), wt = c(2, 3, 4))) |>
  case("spline_knots_follow_freq", numbers(), predictions())
fit_lm("datasets::warpbreaks", "breaks ~ C(wool, contr.sum) * C(tension, contr.sum)") |>
  case("sum_contrasts", estimates(), predictions())
fit_glm("datasets::InsectSprays", "count ~ C(spray, contr.helmert)", "poisson") |>
  case("helmert_contrasts", estimates(), predictions())
fit_lm("datasets::warpbreaks", "breaks ~ tension + wool", prep = c(as_text("tension"), as_ordered("wool"))) |>
  case("text_is_sorted_and_ordered_is_treatment", estimates())
fit_lm("datasets::InsectSprays", "count ~ spray", prep = keep("($spray != 'A') & ($spray != 'D')")) |>
  case("unused_levels", estimates(), numbers())
fit_lm("MASS::cats", "`heart weight` ~ `body (kg)` + 性别", prep = c(rename("Hwt", "heart weight"), rename("Bwt", "body (kg)"), rename("Sex", "性别"))) |>
  case("awkward_names", estimates())
fit_lm("datasets::iris", "log(Sepal.Length) ~ I(Petal.Length / Petal.Width) + Sepal.Width") |>
  case("dots_in_names", estimates(), predictions())
fit_lm("carData::Prestige", "prestige ~ education + log(income) * type",
       new = list(education = c(12, NA, 8), income = c(9000, 5000, 3000), type = c("prof", "wc", "bc"))) |>
  case("missing_level", estimates(), missing_rows(), predictions())
write_topic("formula")

# ---- inference ----------------------------------------------------------------------------------

fit_glm("MASS::birthwt", "low ~ lwt + race + smoke + ht", "binomial", prep = race) |>
  case("birthwt_profile", profile_limits()) |>
  case("birthwt_tests", drop_terms(), add_terms(), versus("low ~ lwt + smoke"), hypothesis("smoke = ht, lwt = 0"),
       hypothesis("race[T.2] = race[T.3]"))
fit_glm("MASS::ships", "incidents ~ type + year + offset(log(service))", "poisson", prep = afloat,
        new = list(type = c("A", "C"), year = c(65, 75), service = c(1000, 200))) |>
  case("ships_profile_and_tests", profile_limits(0.9), drop_terms(), add_terms(), intervals())
fit_glm("datasets::trees", "Volume ~ log(Girth) + log(Height)", "gamma", "log") |>
  case("trees_gamma_profile_and_tests", profile_limits(), add_terms(), versus("Volume ~ log(Girth)"))
fit_lm("carData::Duncan", "prestige ~ income + education + type") |>
  case("duncan_robust", robust(), robust_table(), hypothesis("income = education", kind = "HC3")) |>
  case("duncan_tests", drop_terms(), add_terms(), versus("prestige ~ income"), hypothesis("income = education"),
       hypothesis("income + education = 1, 2 * type[T.prof] - type[T.wc] = 30"))
fit_lm("datasets::warpbreaks", "breaks ~ wool * tension", prep = keep("ROW %% 7 > 0")) |>
  case("warpbreaks_unbalanced", drop_terms(), add_terms())
fit_lm("datasets::mtcars", "mpg ~ wt + hp", weights = "gear") |>
  case("mtcars_robust_weights", robust())
fit_lm("datasets::mtcars", "mpg ~ wt + hp", freq = "carb") |>
  case("mtcars_robust_freq", robust(), robust_table(cluster = "cyl"))
fit_glm("carData::Mroz", "lfp ~ k5 + age + wc + inc", "binomial", "probit") |>
  case("mroz_probit_robust", robust(), robust_table("HC0"), marginal())
fit_lm("AER::Grunfeld", "invest ~ value + capital") |>
  case("grunfeld_clusters", robust_table(cluster = "firm"), robust_table(cluster = c("firm", "year")),
       hypothesis("value = capital", cluster = "firm"))
fit_glm("MASS::epil", "y ~ lbase + trt + lage + V4", "poisson") |>
  case("epilepsy_clusters", robust(), robust_table(cluster = "subject"))
fit_lm("datasets::airquality", "Ozone ~ Wind + Temp", new = list(Wind = c(5, 15), Temp = c(90, 62))) |>
  case("airquality_intervals", intervals(), intervals(0.9, "prediction"), robust_table(cluster = "Day"))
fit_glm("datasets::mtcars", "mpg ~ wt + hp", "gamma", new = list(wt = c(2, 4), hp = c(80, 220))) |>
  case("mtcars_decreasing_link_intervals", intervals(0.99))
fit_glm("MASS::birthwt", "low ~ age + lwt + race + smoke", "binomial", prep = c(race, as_levels("smoke", c(0, 1)))) |>
  case("birthwt_effects", marginal(), marginal("ratio"))
fit_glm("pscl::bioChemists", "art ~ fem + mar + kid5 + ment", "poisson") |>
  case("articles_effects", marginal(), marginal("ratio"))
write_topic("inference")

# ---- diagnostics --------------------------------------------------------------------------------

fit_lm("carData::Prestige", "prestige ~ income + education + type") |>
  case("prestige_lm_missing", residual_kinds(), influence_table(), inflation())
fit_lm("datasets::mtcars", "mpg ~ wt + hp + disp", weights = "carb") |>
  case("mtcars_weights", residual_kinds(), influence_table(), inflation())
fit_glm("MASS::Pima.tr", "type ~ glu + bmi + ped + age", "binomial") |>
  case("pima_logit", residual_kinds(), influence_table(), inflation(), pseudo_r2()) |>
  case("pima_hosmer_lemeshow", hosmer_lemeshow())
fit_glm("MASS::menarche", "cbind(Menarche, Total - Menarche) ~ Age", "binomial", "probit") |>
  case("menarche_grouped", residual_kinds(), influence_table(), goodness())
fit_glm("MASS::Insurance", "Claims ~ District + Group + Age + offset(log(Holders))", "poisson") |>
  case("insurance_poisson", residual_kinds(), influence_table(), inflation(), goodness(), overdispersion())
fit_glm("AER::RecreationDemand", "trips ~ quality + ski + income + costS", "poisson") |>
  case("recreation_overdispersed", overdispersion(), pseudo_r2(), goodness())
fit_glm("datasets::trees", "Volume ~ log(Girth) + log(Height)", "gamma", "log") |>
  case("trees_gamma", residual_kinds(), influence_table())
fit_glm("MASS::housing", "Cont ~ Sat + Infl + Type", "binomial", freq = "Freq") |>
  case("housing_freq", pseudo_r2(), inflation())
write_topic("diagnostics")

# ---- metrics ------------------------------------------------------------------------------------

pima <- "1 / (1 + exp(9.9 - 0.033 * $glu - 0.09 * $bmi - 1.5 * $ped - 0.05 * $age))"
scores("MASS::Pima.te", "1 * ($type == 'Yes')", pima) |>
  case("pima", ranking(), losses(), confusion(), confusion(0.3), youden())
scores("carData::Mroz", "1 * ($lfp == 'yes')", "0.65 - 0.2 * $k5") |>
  case("mroz_heavy_ties", ranking(), losses(), confusion(), youden())
scores("MASS::birthwt", "$low", "$lwt / 301") |>
  case("birthwt_worse_than_chance", ranking(), losses(), confusion())
scores("MASS::Pima.te", "1 * ($type == 'Yes')", "$glu / 211", weights = "0.5 + $npreg / 4") |>
  case("pima_weights", ranking(), losses(), confusion(0.6))
write_topic("metrics")

# ---- firth --------------------------------------------------------------------------------------

fit_firth("datasets::mtcars", "am ~ five_gears + mpg", prep = five_gears, new = list(five_gears = c(1, 0), mpg = c(18, 25))) |>
  case("mtcars_separated", estimates(), numbers(), wald(), predictions(link = TRUE)) |>
  case("mtcars_profile", profile_limits())
fit_firth("datasets::mtcars", "am ~ five_gears + mpg", link = "probit", prep = five_gears) |>
  case("mtcars_probit", estimates(), numbers())
fit_firth("lme4::cbpp", "cbind(incidence, size - incidence) ~ period") |>
  case("cbpp_cbind", estimates(), numbers(), predictions())
fit_firth("datasets::iris", "setosa ~ Petal.Length", prep = derive("setosa", "1 * ($Species == 'setosa')")) |>
  case("iris_complete_separation", estimates(), predictions())
fit_firth("datasets::mtcars", "vs ~ mpg + am", link = "cloglog", freq = "gear") |>
  case("mtcars_cloglog_freq", estimates(), numbers())
fit_firth("MASS::ships", "incidents ~ type + period + offset(log(service))", "poisson", prep = c(afloat, keep("$year < 70"))) |>
  case("ships_poisson", estimates(), numbers(), predictions())
write_topic("firth")

# ---- negbin -------------------------------------------------------------------------------------

fit_negbin("MASS::quine", "Days ~ Eth + Sex + Age + Lrn", new = list(Eth = "N", Sex = "M", Age = "F2", Lrn = "SL")) |>
  case("quine", estimates(), numbers(), wald(exp = TRUE), predictions(link = TRUE), residual_kinds(), versus("Days ~ Eth + Sex"))
fit_negbin("MASS::quine", "Days ~ Eth + Age", "sqrt") |>
  case("quine_sqrt", estimates(), numbers())
fit_negbin("MASS::epil", "y ~ trt + lage + offset(log(base))", new = list(trt = "placebo", lage = 0.1, base = 30)) |>
  case("epilepsy_offset", estimates(), numbers(), predictions())
fit_negbin("pscl::bioChemists", "art ~ fem + kid5 + ment", freq = "n", prep = derive("n", "1 + ROW %% 3")) |>
  case("articles_freq", estimates(), numbers())
fit_negbin("AER::RecreationDemand", "trips ~ quality + ski + costS", weights = "w", prep = derive("w", "$income / 4")) |>
  case("recreation_weights", estimates(), numbers())
fit_glm("MASS::quine", "Days ~ Eth * Age", negbin(1.5)) |>
  case("quine_known_theta", estimates(), numbers(), wald())
fit_negbin_limit("datasets::mtcars", "carb ~ hp + wt") |>
  case("mtcars_not_overdispersed", estimates(), numbers(), predictions())
write_topic("negbin")

# ---- zero ---------------------------------------------------------------------------------------

students <- list(fem = c("Women", "Men"), mar = c("Single", "Married"), kid5 = c(0, 2), phd = c(3, 4), ment = c(2, 30))
both_residuals <- function(m) residual_kinds(m, c("response", "pearson"))

fit_zero("zeroinfl", "pscl::bioChemists", "art ~ fem + mar + kid5 + phd + ment | fem + ment", new = students) |>
  case("articles_zip", estimates(), numbers(), wald(), predictions(), both_residuals(), versus("art ~ fem + ment | ment"))
fit_zero("zeroinfl", "pscl::bioChemists", "art ~ fem + kid5 + ment | ment", "negbin", new = students) |>
  case("articles_zinb", estimates(), numbers(), predictions(), both_residuals())
fit_zero("hurdle", "pscl::bioChemists", "art ~ fem + kid5 + ment | mar + kid5 + ment", new = students) |>
  case("articles_hurdle", estimates(), numbers(), predictions(), both_residuals())
fit_zero("hurdle", "AER::RecreationDemand", "trips ~ quality + ski + costS | quality + income", "negbin") |>
  case("recreation_hurdle_negbin", estimates(), numbers(), wald(), predictions())
fit_zero("zeroinfl", "MASS::epil", "y ~ trt + lage + offset(log(base)) | 1", new = list(trt = "progabide", lage = 0, base = 40)) |>
  case("epilepsy_offset", estimates(), numbers(), predictions())
fit_zero("zeroinfl", "AER::Affairs", "affairs ~ yearsmarried + rating | religiousness + rating", "negbin",
         freq = "n", prep = derive("n", "1 + ROW %% 2")) |>
  case("affairs_zinb_freq", estimates(), numbers(), predictions())
fit_zero("hurdle", "AER::Affairs", "affairs ~ age + rating | children + rating", weights = "w", prep = derive("w", "$education / 16")) |>
  case("affairs_hurdle_weights", estimates(), numbers())
write_topic("zero")

# ---- multinomial --------------------------------------------------------------------------------

fit_multinomial("carData::Womenlf", "partic ~ hincome + children", new = list(hincome = c(5, 30), children = c("present", "absent"))) |>
  case("women", estimates(), covariance(), numbers(), wald(), predictions(), pseudo_r2())
fit_multinomial("carData::Womenlf", "partic ~ hincome + children + region", base = "not.work") |>
  case("women_other_base", estimates(), numbers(), predictions(), drop_terms(), versus("partic ~ hincome"))
fit_multinomial("MASS::housing", "Sat ~ Infl + Type + Cont", freq = "Freq") |>
  case("housing_freq", estimates(), numbers(), predictions())
fit_multinomial("MASS::housing", "Type ~ Infl * Cont", weights = "w", prep = derive("w", "$Freq / 7")) |>
  case("housing_weights", estimates(), numbers())
fit_multinomial("MASS::fgl", "type ~ Na + Mg + Al") |>
  case("glass_six_classes", estimates(), numbers(), predictions())
fit_multinomial("carData::Prestige", "type ~ income + women") |>
  case("prestige_missing", estimates(), numbers(), missing_rows(), predictions())
write_topic("multinomial")

# ---- ordinal ------------------------------------------------------------------------------------

fit_ordinal("MASS::housing", "Sat ~ Infl + Type + Cont", freq = "Freq", prep = as_ordered("Sat"),
            new = list(Infl = c("High", "Low"), Type = c("Tower", "Terrace"), Cont = c("High", "Low"))) |>
  case("housing_freq", estimates(), numbers(), wald(), predictions(), drop_terms(), pseudo_r2(), brant())
fit_ordinal("ordinal::wine", "rating ~ temp + contact", prep = as_ordered("rating")) |>
  case("wine_logit", estimates(), covariance(), numbers(), predictions(), versus("rating ~ temp"), profile_limits())
fit_ordinal("ordinal::wine", "rating ~ temp * contact", "probit") |>
  case("wine_probit", estimates(), numbers(), predictions())
fit_ordinal("MASS::housing", "Sat ~ Infl + Type", "cloglog", weights = "w", prep = c(as_ordered("Sat"), derive("w", "$Freq / 3"))) |>
  case("housing_cloglog_weights", estimates(), numbers(), predictions())
fit_ordinal("MASS::housing", "Sat ~ Infl + Cont", "cauchit", freq = "Freq", prep = as_ordered("Sat")) |>
  case("housing_cauchit", estimates(), numbers(), predictions())
fit_ordinal("AER::Affairs", "rating ~ age + yearsmarried + religiousness + children") |>
  case("affairs_numeric_response", estimates(), numbers(), brant(c("age", "yearsmarried", "religiousness")))
fit_ordinal("AER::Affairs", "rating ~ age + gender", offset = "o", prep = derive("o", "$education / 10")) |>
  case("affairs_offset", estimates(), numbers(), predictions())
write_topic("ordinal")

# ---- path ---------------------------------------------------------------------------------------

fit_path("AER::HousePrices", "price ~ .", "gaussian", c(10000, 5000, 2000, 100)) |>
  case("houses_lasso", path_coefs(), path_predictions(), path_start())
fit_path("datasets::mtcars", "mpg ~ .", "gaussian", c(2, 0.5, 0.05), l1_ratio = 0.5) |>
  case("mtcars_elastic_net", path_coefs(), path_predictions())
fit_path("datasets::mtcars", "mpg ~ wt + hp + qsec + drat", "gaussian", c(10, 1, 0.1), l1_ratio = 0, standardize = FALSE) |>
  case("mtcars_ridge_raw", path_coefs())
fit_path("carData::Duncan", "prestige ~ income + education + type", "gaussian", c(5, 1, 0.2), l1_ratio = 0.8,
         weights = "w", prep = derive("w", "1 + ROW %% 5")) |>
  case("duncan_weights", path_coefs())
fit_path("MASS::Pima.tr", "type ~ .", "binomial", c(0.1, 0.03, 0.005)) |>
  case("pima_lasso", path_coefs(), path_predictions(), path_start())
fit_path("MASS::birthwt", "low ~ age + lwt + smoke + ht + ui", "binomial", c(0.1, 0.02), l1_ratio = 0.5,
         penalty_factor = c(1, 2, 0, 1, 3)) |>
  case("birthwt_penalty_factors", path_coefs())
fit_path("datasets::iris", "setosa ~ Petal.Length + Sepal.Width", "binomial", c(0.1, 0.01), l1_ratio = 0,
         prep = derive("setosa", "1 * ($Species == 'setosa')")) |>
  case("iris_ridge_separated", path_coefs())
fit_path("MASS::Insurance", "Claims ~ District + Group + Age + offset(log(Holders))", "poisson", c(2, 0.5, 0.05),
         l1_ratio = 0.7, standardize = FALSE) |>
  case("insurance_offset_raw", path_coefs(), path_predictions())
fit_path("MASS::quine", "Days ~ Eth + Sex + Age + Lrn", negbin(1.3), c(0.2, 0.03), l1_ratio = 0.5) |>
  case("quine_negbin", path_coefs())
fit_path("datasets::iris", "Species ~ .", "multinomial", c(0.1, 0.02)) |>
  case("iris_multinomial_lasso", path_predictions(1:2))
fit_path("MASS::fgl", "type ~ Na + Mg + Al + Si + Ba", "multinomial", c(0.05, 0.01), l1_ratio = 0.4) |>
  case("glass_multinomial", path_predictions(1:2))
fit_path("AER::HousePrices", "price ~ .", "gaussian", c(8000, 4000, 2000, 1000, 300, 50), folds = 5) |>
  case("houses_cv", path_cv())
fit_path("MASS::Pima.tr", "type ~ .", "binomial", c(0.2, 0.1, 0.06, 0.03, 0.01, 0.001), l1_ratio = 0.5, folds = 7) |>
  case("pima_cv", path_cv())
write_topic("path")

# ---- bayes --------------------------------------------------------------------------------------

fit_bayes("datasets::mtcars", "am ~ wt", "binomial", normal(0, 2.5), normal(0, 10)) |>
  case("mtcars_normal", posterior())
fit_bayes("boot::remission", "r ~ LI", "binomial", cauchy(0, 2.5), student_t(3, 0, 5)) |>
  case("remission_cauchy", posterior())
fit_bayes("datasets::iris", "setosa ~ Petal.Length", "binomial", normal(0, 3), normal(0, 10),
          prep = derive("setosa", "1 * ($Species == 'setosa')")) |>
  case("iris_separated", posterior())
fit_bayes("MASS::ships", "incidents ~ late + offset(log(service))", "poisson", normal(0.5, 0.4), normal(-5, 2),
          prep = c(afloat, keep("$type == 'C'"), derive("late", "1 * ($period == 75)"))) |>
  case("ships_poisson_offset", posterior())
write_topic("bayes")

# ---- surveys ------------------------------------------------------------------------------------

patients <- c(derive("stratum", "$subject %% 7"), derive("unit", "($subject - $stratum) / 7"),
              derive("w", "1 + $subject %% 5 + $period / 2"), as_levels("period", 1:4))
weeks <- c(derive("week", "$Day - $Day %% 7"), derive("w", "1 + $Day %% 4"))
women <- c(derive("stratum", "ROW %% 11"), derive("w", "$age / 10 + ROW %% 3"))

fit_survey("carData::Mroz", "lwg ~ age + wc + inc", strata = "stratum", prep = women) |>
  case("mroz_strata", estimates(), covariance(), wald())
fit_survey("carData::Mroz", "lfp ~ k5 + age + wc", "binomial", strata = "stratum", subset = "poor",
           prep = c(women, derive("poor", "$inc < 14"))) |>
  case("mroz_domain_of_strata", estimates(), wald(exp = TRUE))
fit_survey("carData::Mroz", "lwg ~ age + wc", subset = "poor", prep = c(women, derive("poor", "$inc < 14"))) |>
  case("mroz_domain_of_rows", estimates(), wald())
fit_survey("MASS::epil", "y ~ lbase + trt + period", "poisson", "unit", "stratum", prep = patients) |>
  case("epilepsy_strata_and_units", estimates(), covariance(), wald(), survey_term("period"),
       survey_versus("y ~ period", c("lbase", "trt")))
fit_survey("MASS::epil", "y ~ lbase + period", "poisson", "unit", "stratum", "old",
           prep = c(patients, derive("old", "($age > 26) & ($stratum > 0)"))) |>
  case("epilepsy_domain_misses_units_and_a_stratum", estimates(), wald(), survey_term("period"))
fit_survey("MASS::epil", "y ~ lbase + trt", "poisson", "subject", subset = "old",
           prep = c(patients, derive("old", "$age > 26"))) |>
  case("epilepsy_domain_without_strata", estimates(), wald())
fit_survey("datasets::airquality", "Ozone ~ Wind + Temp", cluster = "week", strata = "Month", prep = weeks) |>
  case("airquality_missing_units", estimates(), wald())
fit_survey("datasets::airquality", "Ozone ~ Wind + Temp", prep = weeks) |>
  case("airquality_missing_rows", estimates(), wald())
fit_survey("datasets::airquality", "Temp ~ Wind", cluster = "week", strata = "Month",
           prep = c(weeks, derive("w", "$w * ($week + $Month > 6)"))) |>
  case("airquality_units_without_weight", estimates(), wald())
write_topic("surveys")

# ---- pooling ------------------------------------------------------------------------------------

fit_pooled("datasets::airquality", "Ozone ~ Wind + Temp + Month", "gaussian", "Ozone",
           "(ROW * 37 * k) %% 90", 5, as_levels("Month", 5:9)) |>
  case("airquality", estimates(), covariance(), wald(), missing_information(), pooled_term("Month"))
fit_pooled("MASS::Pima.tr2", "type ~ glu + skin + children", "binomial", "skin", "10 + (ROW * 13 * k) %% 41", 8,
           c(derive("children", "1 * ($npreg > 1) + 1 * ($npreg > 4)"), as_levels("children", 0:2))) |>
  case("pima", estimates(), wald(0.9, exp = TRUE), missing_information(), pooled_term("children"))
write_topic("pooling")

write_levels()
