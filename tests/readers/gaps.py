GAPS = []
