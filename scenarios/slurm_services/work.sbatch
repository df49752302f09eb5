#!/bin/bash
echo "work done"
