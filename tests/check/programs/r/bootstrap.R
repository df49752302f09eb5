resumes <- commandArgs(TRUE)[1] == "resume" && file.exists("fits.rds")
fits <- if (resumes) readRDS("fits.rds") else c()
while (length(fits) < 16) {
  set.seed(length(fits))
  slopes <- replicate(250, coef(lm(dist ~ speed, cars[sample(50, replace = TRUE), ]))[2])
  fits <- c(fits, mean(slopes))
  if (length(fits) %% 3 == 0) saveRDS(fits, "fits.rds")
}
writeLines(format(mean(fits), digits = 12), "answer.txt")
