-- @files = ":year/*.gz"
-- @format = "lines"
CREATE TABLE staging.readings (line text);
