CREATE USER '{{.User}}'@'%' IDENTIFIED BY '{{.Password}}';
GRANT ALL ON *.* TO '{{.User}}'@'%' WITH GRANT OPTION;
ALTER USER 'root'@'localhost' ACCOUNT LOCK;
CREATE DATABASE {{.Database}};
