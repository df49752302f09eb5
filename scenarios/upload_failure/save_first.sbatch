#!/bin/bash
python3 -u train.py save && python3 -u upload.py result.json
