#!/bin/bash
Rscript bootstrap.R "$1"
