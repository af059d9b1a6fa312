# Kafka Connect with Debezium's connectors, at the versions that lethe-dev
# installs, and ClickHouse's sink connector.
FROM maven:3.9-eclipse-temurin-21 AS plugins
COPY connect-plugins.xml /build/pom.xml
RUN mvn --batch-mode --quiet --file /build/pom.xml \
    org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory=/plugins/debezium

# Maven Central does not have it.
ARG CLICKHOUSE_SINK=v1.5.0
ADD https://github.com/ClickHouse/clickhouse-kafka-connect/releases/download/${CLICKHOUSE_SINK}/clickhouse-kafka-connect-${CLICKHOUSE_SINK}.zip /build/sink.zip
RUN cd /plugins && jar xf /build/sink.zip

FROM apache/kafka:4.4.0
COPY --from=plugins /plugins /opt/plugins
COPY connect.properties /opt/kafka/config/lethe-connect.properties
CMD ["/opt/kafka/bin/connect-distributed.sh", "/opt/kafka/config/lethe-connect.properties"]
