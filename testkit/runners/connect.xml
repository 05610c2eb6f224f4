<!-- The jars of Kafka Connect's JsonConverter. registry.py sets the property. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamred</groupId>
  <artifactId>test-converter</artifactId>
  <version>1</version>
  <build>
    <directory>${scratch}</directory>
  </build>
  <dependencies>
    <dependency>
      <groupId>org.apache.kafka</groupId>
      <artifactId>connect-json</artifactId>
      <version>4.3.1</version>
    </dependency>
  </dependencies>
</project>
