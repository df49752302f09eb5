SAMPLES="liver kidney"
