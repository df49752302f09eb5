#!/bin/bash
bash count.sh
