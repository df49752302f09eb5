#!/bin/bash
python plot.py
