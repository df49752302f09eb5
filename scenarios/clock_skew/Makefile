report.txt: counts.txt
	cp counts.txt report.txt

counts.txt: input.txt
	wc -l < input.txt > counts.txt
